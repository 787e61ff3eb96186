#include "blocks.h"

#include "plugins/root/session.h"

#include <RZip.h>
#include <libdeflate.h>
#include <zstd.h>

namespace {

constexpr size_t RECORD_HEADER = 9; /* two letters for the algorithm, its method, and the two sizes */

size_t three_bytes(const char *at) {
    const auto *byte = reinterpret_cast<const unsigned char *>(at);
    return byte[0] | byte[1] << 8 | byte[2] << 16;
}

/* With a constant size the compiler makes vector code of this, which ROOT's loop is not. */
template <size_t SIZE>
void join_planes(const char *__restrict planes, size_t plane, char *__restrict values, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < SIZE; k++)
            values[i * SIZE + k] = planes[k * plane + i];
}

WIDE_LOOPS void join_planes(const char *planes, size_t plane, char *values, size_t count, uint32_t size) {
    return size == 4 ? join_planes<4>(planes, plane, values, count) : join_planes<8>(planes, plane, values, count);
}

/* libdeflate unpacks zlib, podio's default, about twice as fast as ROOT does. For zstd, ROOT would make a new state for
 * each record. */
bool inflate_record(const char *record, size_t packed, char *target, size_t size, const std::string &what) {
    if (record[0] == 'Z' && record[1] == 'L') {
        thread_local const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor *)> state(
            libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
        if (!state)
            throw std::bad_alloc();
        return libdeflate_zlib_decompress(state.get(), record + RECORD_HEADER, packed - RECORD_HEADER, target, size,
                                          nullptr) == LIBDEFLATE_SUCCESS;
    }
    if (record[0] == 'Z' && record[1] == 'S') {
        thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx *)> state(ZSTD_createDCtx(), ZSTD_freeDCtx);
        if (!state)
            throw std::bad_alloc();
        return ZSTD_decompressDCtx(state.get(), target, size, record + RECORD_HEADER, packed - RECORD_HEADER) == size;
    }
    int in = (int)packed, out = (int)size, done = 0;
    with_root(what + " is damaged", [&] {
        R__unzip(&in, reinterpret_cast<unsigned char *>(const_cast<char *>(record)), &out,
                 reinterpret_cast<unsigned char *>(target), &done);
    });
    return (size_t)done == size;
}

} // namespace

void Block::copy(size_t first, size_t count, uint32_t size, char *target) const {
    if (plane)
        join_planes(values.data() + first, plane, target, count, size);
    else
        std::copy_n(values.data() + first * size, count * size, target);
}

void Series::damaged(const std::string &cause) const {
    throw Failure(text(what, " is damaged: ", cause));
}

const char *Series::inflate(const char *packed, size_t packed_size, size_t size, Bytes &room) const {
    if (packed_size == size)
        return packed;
    size_t end = 0, total = 0;
    for (; total < size && end + RECORD_HEADER <= packed_size; end += RECORD_HEADER + three_bytes(packed + end + 3))
        total += three_bytes(packed + end + 6);
    if (total != size || end > packed_size)
        damaged("the sizes of its compressed data do not add up");
    char *target = room.reserve(size);
    for (const char *record = packed; record < packed + end;) {
        const size_t length = RECORD_HEADER + three_bytes(record + 3), part = three_bytes(record + 6);
        if (!inflate_record(record, length, target, part, what))
            damaged("its compressed data cannot be unpacked");
        record += length;
        target += part;
    }
    return room.data();
}

/* A failure waits in the slot, since the block may never be needed. */
void BlockCache::unpack(Series &series, size_t index, Lock &lock) {
    Series::Slot &slot = series.slots[index];
    std::shared_ptr<Block> block;
    std::exception_ptr failure;
    lock.unlock();
    try {
        block = std::make_shared<Block>();
        series.unpack(index, *block);
    } catch (...) {
        failure = std::current_exception();
    }
    lock.lock();
    slot.block = failure ? nullptr : block;
    slot.failure = failure;
    changed.notify_all();
}

/* Looks ahead until each thread has twice the work of the largest block, so that all finish at about the same time. A
 * serial caller is ahead of the others, and gets one block more. */
void BlockCache::start_round() {
    constexpr uint64_t LEAST_BLOCK = 512 << 10; /* rounds of smaller ones would be too short to pay */
    uint64_t total = 0, largest = LEAST_BLOCK;
    size_t steps = 0;
    do {
        for (const Series *series : active)
            if (series->next + steps + 1 < series->edges.size()) {
                const uint64_t bytes = series->stored_bytes(series->next + steps);
                total += bytes;
                largest = std::max(largest, bytes);
            }
    } while (++steps < readers && total < 2 * largest * readers);
    for (Series *series : active) {
        const size_t end = std::min(series->next + steps + series->serial, series->edges.size() - 1);
        for (size_t index = std::max(series->next, series->horizon); index < end; index++)
            round.push_back({series->stored_bytes(index), series, index});
        series->horizon = std::max(series->horizon, end);
    }
    std::sort(round.begin(), round.end(), [](const Task &a, const Task &b) { return a.bytes < b.bytes; });
    round_due = false;
    changed.notify_all();
}

std::shared_ptr<const Block> BlockCache::get(Series &series, size_t index, uint64_t entry, bool serial) {
    Lock lock(mutex);
    if (!series.active)
        active.push_back(&series);
    series.active = true;
    series.serial |= serial;
    if (readers > 1 && index >= series.next) {
        series.next = index;
        round_due |= index + serial >= series.horizon;
    }
    if (round_due && !serial)
        start_round();
    series.next = std::max(series.next, index + 1);
    for (;;) {
        const auto found = series.slots.find(index);
        if (!serial && !round.empty()) {
            const Task task = round.back();
            round.pop_back();
            if (!task.series->slots.count(task.index))
                unpack(*task.series, task.index, lock);
        } else if (found == series.slots.end()) {
            unpack(series, index, lock);
        } else if (found->second.failure) {
            std::rethrow_exception(found->second.failure);
        } else if (found->second.block) {
            found->second.since = std::min(found->second.since, entry);
            return found->second.block;
        } else {
            changed.wait(lock);
        }
    }
}

/* Items ascend with the entries, so all that lies before a block which a passed entry needed is done with. */
void BlockCache::pass(uint64_t entry) {
    const Lock lock(mutex);
    for (Series *series : active) {
        size_t kept = 0;
        for (const auto &[index, slot] : series->slots)
            kept = slot.since < entry ? index : kept;
        for (auto at = series->slots.begin(); at != series->slots.end() && at->first < kept;) {
            const bool busy = !at->second.block && !at->second.failure;
            at = busy ? std::next(at) : series->slots.erase(at);
        }
    }
}

void BlockCache::restart(uint32_t threads) {
    const Lock lock(mutex);
    for (Series *series : active) {
        series->slots.clear();
        series->next = series->horizon = 0;
        series->active = series->serial = false;
    }
    active.clear();
    round.clear();
    round_due = false;
    readers = threads;
}
