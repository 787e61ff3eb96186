#include "tree.h"

#include <TFile.h>

#include <cstring>
#include <unistd.h>

std::unique_ptr<Tree> open_tree(const RootFile &file, const std::string &name) {
    std::unique_ptr<Tree> tree;
    with_root(text(file.path, ": ROOT cannot read the tree ", name),
              [&] { tree = file.is_rntuple(name) ? open_rntuple(file, name) : open_ttree(file, name); });
    return tree;
}

void Tree::add_heading(const std::string &heading) {
    places.emplace(heading, headings.size());
    headings.push_back(heading);
}

std::string Tree::describe(size_t number) const {
    return text(file.path, ": the branch \"", headings[number], "\"");
}

const Column &Tree::column(const std::string &heading) {
    if (!has(heading))
        fail(text(" ", lacks("branch", heading, headings)));
    const size_t number = places[heading];
    std::unique_ptr<Column> &column = columns[number];
    if (!column) {
        with_root(describe(number) + " cannot be read", [&] { column = make_column(number); });
        if (!column)
            throw Failure(describe(number) + " holds neither plain numbers nor lists of them");
        column->what = describe(number);
    }
    return *column;
}

const char *Tree::fetch(const std::vector<Extent> &extents, const std::string &what) {
    thread_local Bytes room;
    size_t total = 0;
    for (const Extent &extent : extents) {
        const uint64_t end = (uint64_t)file.file->GetEND();
        if (extent.offset > end || extent.size > end - extent.offset)
            throw Failure(text(what, " is damaged: it lies beyond the end of the file"));
        total += extent.size;
    }
    char *target = room.reserve(total);
    if (file.descriptor >= 0) {
        for (const Extent &extent : extents) {
            const ssize_t done = pread(file.descriptor, target, extent.size, (off_t)extent.offset);
            if (done != (ssize_t)extent.size)
                throw Failure(
                    text(what, " cannot be read: ", done < 0 ? strerror(errno) : "the file has become shorter"));
            target += extent.size;
        }
    } else if (total) {
        std::vector<Long64_t> offsets;
        std::vector<Int_t> sizes;
        for (const Extent &extent : extents) {
            offsets.push_back((Long64_t)extent.offset);
            sizes.push_back((Int_t)extent.size);
        }
        const std::lock_guard<std::mutex> lock(file_mutex);
        with_root(what + " cannot be read", [&] {
            if (file.file->ReadBuffers(target, offsets.data(), sizes.data(), (Int_t)sizes.size()))
                throw Failure(what + " cannot be read");
        });
    }
    return room.data();
}

void Reader::go_to(uint64_t first, uint64_t end) {
    start = first;
    stop = end;
    visit++;
    used_rooms = 0;
    left.clear();
}

char *Reader::scratch(size_t bytes) {
    if (used_rooms == rooms.size())
        rooms.emplace_back();
    return rooms[used_rooms++].reserve(bytes);
}

const Reader::Held &Reader::hold(Series &series, uint64_t item) {
    Held &own = held[&series];
    if (item < own.first || item >= own.end) {
        const size_t index =
            std::upper_bound(series.edges.begin(), series.edges.end(), item) - series.edges.begin() - 1;
        left.push_back(std::move(own.block));
        own = {};
        own = {series.edges[index], series.edges[index + 1], tree.cache.get(series, index, start, serial)};
    }
    return own;
}

std::pair<const char *, size_t> Reader::take(Series &series, uint64_t first, uint64_t end, Room room) {
    if (first > end || end > series.edges.back())
        series.damaged(text("it lacks the values of entry ", start));
    std::vector<std::tuple<const Block *, size_t, size_t>> parts;
    size_t total = 0;
    for (uint64_t item = first; item < end;) {
        const Held &own = hold(series, item);
        const auto place = [&](uint64_t at) -> size_t {
            return own.block->starts.empty() ? (at - own.first) * series.width : own.block->starts[at - own.first];
        };
        const size_t from = place(item), count = place(std::min(end, own.end)) - from;
        if (item == first && end <= own.end && !own.block->plane)
            return {own.block->values.data() + from * series.value_bytes, count};
        parts.emplace_back(own.block.get(), from, count);
        total += count;
        item = own.end;
    }
    char *const whole =
        room.data && room.count == total ? static_cast<char *>(room.data) : scratch(total * series.value_bytes);
    char *target = whole;
    for (const auto &[block, from, count] : parts) {
        block->copy(from, count, series.value_bytes, target);
        target += count * series.value_bytes;
    }
    return {whole, total};
}

Reader::Known &Reader::know(const Column &column) {
    Known &own = known[&column];
    if (own.visit != visit) {
        own.stored = own.converted = column.read(*this, start, stop, {});
        own.visit = visit;
    }
    return own;
}

Numbers Reader::numbers(const Column &column) {
    return know(column).stored;
}

size_t Reader::copy(const Column &column, cp_type type, Room room) {
    const Numbers found = column.read(*this, start, stop, column.type == type ? room : Room{});
    if (found.count == room.count && found.data != room.data)
        convert(found, type, room.data, 1, column.what);
    return found.count;
}

Numbers Reader::converted(const Column &column, cp_type type) {
    Known &own = know(column);
    if (own.converted.type != type) {
        char *target = scratch(own.stored.count * cp_type_size(type));
        convert(own.stored, type, target, 1, column.what);
        own.converted = {type, target, own.stored.count};
    }
    return own.converted;
}

void convert(Numbers from, cp_type type, void *target, double factor, const std::string &what) {
    if ((type == CP_U32 || type == CP_U64) && (from.type == CP_I32 || from.type == CP_I64))
        from.type = from.type == CP_I32 ? CP_U32 : CP_U64;
    if (from.type == type && factor == 1) {
        std::copy_n(static_cast<const char *>(from.data), from.count * cp_type_size(type), static_cast<char *>(target));
    } else if (from.type == CP_U32 && type == CP_U64 && factor == 1) {
        std::copy_n(static_cast<const uint32_t *>(from.data), from.count, static_cast<uint64_t *>(target));
    } else if (from.type == CP_F32 && type == CP_F32) {
        for (size_t i = 0; i < from.count; i++)
            static_cast<float *>(target)[i] = (float)((double)static_cast<const float *>(from.data)[i] * factor);
    } else if (const uint64_t done = cp_convert_numbers(from.type, from.data, type, target, from.count, factor);
               done < from.count) {
        throw Failure(text(what, " has ", cp_format_number(from.type, from.data, done).text,
                           "; expected a number that is exactly of the type ", cp_type_name(type)));
    }
}
