#include "bytes.h"

#include <cstdlib>
#include <map>
#include <mutex>
#include <sys/mman.h>

namespace {

constexpr size_t LARGE_PIECE = 128 << 10, HUGE_PAGE = 2 << 20;

std::mutex spare_mutex;
std::multimap<size_t, char *> spare_pieces; /* by size */
size_t reusers;

} // namespace

Bytes::Reuse::Reuse() {
    const std::lock_guard<std::mutex> lock(spare_mutex);
    reusers++;
}

Bytes::Reuse::~Reuse() {
    const std::lock_guard<std::mutex> lock(spare_mutex);
    reusers--;
    for (const auto &[size, piece] : spare_pieces)
        free(piece);
    spare_pieces.clear();
}

void Bytes::give_up() noexcept {
    if (room >= LARGE_PIECE) {
        const std::lock_guard<std::mutex> lock(spare_mutex);
        try {
            if (reusers) {
                spare_pieces.emplace(room, memory);
                memory = nullptr;
            }
        } catch (const std::bad_alloc &) { /* NOLINT(bugprone-empty-catch): it is freed instead */
        }
    }
    free(std::exchange(memory, nullptr));
    room = 0;
}

/* A piece serves requests down to half its size. One that a request has just outgrown makes way for the new one. */
void Bytes::grow(size_t bytes) {
    give_up();
    if (bytes >= LARGE_PIECE) {
        const std::lock_guard<std::mutex> lock(spare_mutex);
        auto spare = spare_pieces.lower_bound(bytes);
        if (spare != spare_pieces.end() && spare->first / 2 <= bytes) {
            std::tie(room, memory) = *spare;
            spare_pieces.erase(spare);
            return;
        }
        if (spare != spare_pieces.begin() && (--spare)->first > bytes / 4 * 3) {
            free(spare->second);
            spare_pieces.erase(spare);
        }
    }
    const size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : alignof(max_align_t);
    bytes += bytes / 8;
    if (posix_memalign(reinterpret_cast<void **>(&memory), alignment, bytes))
        throw std::bad_alloc();
    if (alignment == HUGE_PAGE) /* threads that fault small pages in wait for each other */
        madvise(memory, bytes, MADV_HUGEPAGE);
    room = bytes;
}
