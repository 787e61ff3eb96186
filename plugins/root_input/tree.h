/* A TTree or an RNTuple as columns of numbers. ROOT says where the baskets and pages lie, and we unpack them. */
#ifndef ROOT_INPUT_TREE_H
#define ROOT_INPUT_TREE_H

#include "blocks.h"
#include "plugins/root/session.h"

#include <unordered_map>

struct Numbers {
    cp_type type;
    const void *data;
    size_t count;
};

template <class T> struct View {
    const T *data = nullptr;
    size_t count = 0;
    const T &operator[](size_t i) const {
        return data[i];
    }
    const T *begin() const {
        return data;
    }
    const T *end() const {
        return data + count;
    }
};

template <class T> constexpr cp_type type_of() {
    if (std::is_floating_point_v<T>)
        return sizeof(T) == 4 ? CP_F32 : CP_F64;
    return (cp_type)((sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 2 : sizeof(T) == 4 ? 4 : 6) + std::is_signed_v<T>);
}

/* Where values go that have to be put together, if they are exactly that many. */
struct Room {
    void *data = nullptr;
    size_t count = 0;
};

class Reader;

/* A branch or field of numbers. Lists of lists are read row by row. */
class Column {
  public:
    std::string what; /* the file and the branch, for messages */
    cp_type type = CP_U8;
    bool is_list = false;

    virtual ~Column() = default;
    /* The values of these entries. A list is read one entry at a time. */
    virtual Numbers read(Reader &reader, uint64_t start, uint64_t stop, Room room) const = 0;
    /* The length of an entry's list, which is often known without its values. */
    virtual size_t count(Reader &reader, uint64_t entry) const = 0;
};

/* Bytes of a file. */
struct Extent {
    uint64_t offset;
    uint32_t size;
};

class Tree {
  public:
    const RootFile &file;
    uint64_t entries = 0;
    Names headings; /* as docs/converting.md names them */
    BlockCache cache;

    virtual ~Tree() = default;
    bool has(const std::string &heading) const {
        return places.count(heading) != 0;
    }
    /* Fails if the heading is missing or holds no numbers. One thread at a time. */
    const Column &column(const std::string &heading);
    /* The first entry of a branch of strings, as one list; or of a branch of lists of strings, if `nested`. */
    virtual std::vector<Names> strings(const std::string &heading, bool nested) = 0;
    /* Reads the extents end to end, into memory that lasts until this thread's next call. Any thread. */
    const char *fetch(const std::vector<Extent> &extents, const std::string &what);
    [[noreturn]] void fail(const std::string &sentence, const char *key = nullptr) const {
        throw Failure(text(file.path, sentence), key);
    }

  protected:
    explicit Tree(const RootFile &from) : file(from) {}
    void add_heading(const std::string &heading);
    /* For the heading with that number. NULL if it holds no numbers. */
    virtual std::unique_ptr<Column> make_column(size_t number) = 0;
    std::string describe(size_t number) const;

    std::unordered_map<std::string, size_t> places;
    std::mutex file_mutex; /* a TFile serves one thread at a time */

  private:
    std::map<size_t, std::unique_ptr<Column>> columns;
};

std::unique_ptr<Tree> open_ttree(const RootFile &file, const std::string &name);
std::unique_ptr<Tree> open_rntuple(const RootFile &file, const std::string &name);
std::unique_ptr<Tree> open_tree(const RootFile &file, const std::string &name);

/* One thread's view of a tree, an event at a time. What it gives lasts until the next `go_to`. */
class Reader {
  public:
    explicit Reader(Tree &from, bool is_serial = false) : tree(from), serial(is_serial) {}
    /* The event is in these entries. */
    void go_to(uint64_t first, uint64_t end);
    void go_to(uint64_t only) {
        go_to(only, only + 1);
    }
    uint64_t entry() const {
        return start;
    }
    size_t count(const Column &column) {
        return column.count(*this, start);
    }
    Numbers numbers(const Column &column);
    /* Fails if T cannot hold them. An unsigned T keeps the bits of signed numbers that have 32 or 64. */
    template <class T> View<T> as(const Column &column) {
        const Numbers found = converted(column, type_of<T>());
        return {static_cast<const T *>(found.data), found.count};
    }
    /* Writes the values of `as`, if they are as many as the room is for. Returns their number. */
    size_t copy(const Column &column, cp_type type, Room room);

    /* For columns: the values of the items from `first` up to `end`, and their number. */
    std::pair<const char *, size_t> take(Series &series, uint64_t first, uint64_t end, Room room);

  private:
    struct Held {
        uint64_t first = 0, end = 0;
        std::shared_ptr<const Block> block;
    };
    struct Known {
        uint64_t visit = 0;
        Numbers stored, converted;
    };
    const Held &hold(Series &series, uint64_t item);
    Known &know(const Column &column);
    Numbers converted(const Column &column, cp_type type);
    char *scratch(size_t bytes);

    Tree &tree;
    bool serial;
    uint64_t start = 0, stop = 0, visit = 0;
    std::unordered_map<const Series *, Held> held;
    std::unordered_map<const Column *, Known> known;
    std::vector<std::shared_ptr<const Block>> left; /* still in use for this event */
    std::vector<Bytes> rooms;
    size_t used_rooms = 0;
};

/* Converts as Reader::as does, and multiplies by `factor`. */
void convert(Numbers from, cp_type type, void *target, double factor, const std::string &what);

#endif
