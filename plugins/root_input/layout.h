/* How podio lays out the collections of EDM4hep, in all its releases since 2021. Collections are known by their
 * branches, since skimmed files have no list of them. The columns are looked up once, and then serve all threads. */
#ifndef ROOT_INPUT_LAYOUT_H
#define ROOT_INPUT_LAYOUT_H

#include "source.h"

#include <optional>
#include <set>

/* A vector of references to objects: each one's row, or a negative number for none, and its collection's id. */
struct References {
    const Column *index = nullptr, *collection = nullptr;

    struct Values {
        View<int32_t> index;
        View<uint32_t> ids;
        uint32_t id(size_t row) const {
            return ids.count ? ids[row] : 0;
        }
    };
    Values read(Reader &reader) const;
    /* The row of a reference, in a collection of that size. */
    size_t follow(const Reader &reader, int32_t row, size_t size) const;
};

/* A member such as NAME.hits: each object has a range of another vector. */
struct Ranges {
    const Column *begin = nullptr, *end = nullptr;

    struct Values {
        View<uint32_t> begin, end;
    };
    /* Fails unless there are `objects` of them, all within a vector of that size. */
    Values read(Reader &reader, size_t objects, size_t size) const;
    /* The sum of their lengths. */
    size_t total(Reader &reader, size_t size) const;
};

/* A member's values; fails unless there are `count` of them. */
[[noreturn]] void refuse_length(const Reader &reader, const Column &column);
template <class T> View<T> member(Reader &reader, const Column &column, size_t count) {
    const View<T> values = reader.as<T>(column);
    if (values.count != count)
        refuse_length(reader, column);
    return values;
}

/* Some bits of a cell's id. */
struct BitField {
    int offset, width; /* a negative width is that of a signed field */
    int64_t of(uint64_t id) const {
        const int bits = std::abs(width);
        const uint64_t top = id << (64 - offset - bits);
        return width < 0 ? (int64_t)top >> (64 - bits) : (int64_t)(top >> (64 - bits));
    }
};
using BitFields = std::map<std::string, BitField>;

class Layout {
  public:
    Tree &tree;
    const Options &options;
    Names hits;          /* the collections of calorimeter hits, simulated or digitised */
    Names contributions; /* of the steps that make up simulated hits */

    Layout(Tree &from, const Options &chosen);
    /* The collections that have these members. */
    Names having(const Names &members) const;
    const Column *find(const std::string &heading) const {
        return tree.has(heading) ? &tree.column(heading) : nullptr;
    }
    bool is_simulated(const std::string &name) const {
        return tree.has(name + ".contributions_begin");
    }
    /* What a subset collection consists of; nothing for any other name. */
    std::optional<References> subset(const std::string &name) const;
    /* Before podio 0.17, a member's references are named by its `number` among the relations. */
    std::optional<References> relation(const std::string &name, const std::string &member, int number) const;
    Ranges ranges(const std::string &member) const {
        return {&tree.column(member + "_begin"), &tree.column(member + "_end")};
    }
    /* The collection with this id, or "". Any thread, as is the next. */
    const std::string &name_of(uint32_t id) const;
    /* The place in `contributions` of those that a collection of hits refers to by this id, if the file has them. */
    std::optional<size_t> contributions_of(const std::string &name, uint32_t id) const;
    /* Empty if neither the job nor the file gives the encoding. LCIO's K-1 or K is called "layer". */
    BitFields fields(const std::string &name) const;
    /* The first entry that has a value in this branch. */
    std::optional<uint64_t> first_with(const std::string &heading) const;

  private:
    std::optional<References> references(const Names &vectors) const;
    void read_metadata();

    std::set<std::string> owners;
    std::map<uint32_t, std::string> names;
    std::map<std::string, std::string> encodings;
};

/* The collections to join as hits. */
struct Choice {
    Names names;
    Names stores;   /* the same, but with each subset replaced by the collections that it points into */
    Names filled;   /* those of the stores that have any hit */
    Names unplaced; /* those of them whose positions were never filled in */
};

/* Those that the job names, or else those that hold each energy once. */
Choice choose_hits(const Layout &file);
/* The collection of true particles, or "". */
std::string choose_particles(const Layout &file);

#endif
