/* The events of one file, as tables for the job. There are two kinds: EDM4hep, and flat trees. */
#ifndef ROOT_INPUT_SOURCE_H
#define ROOT_INPUT_SOURCE_H

#include "tree.h"

#include <functional>

/* The keys of the module; docs/root.md explains them. */
struct Options {
    Names collections, clusters, map, unit;
    std::string tree, encoding, particles;
    bool true_showers;
    uint32_t id_bits; /* or 0 */
    cp_numbers sampling_fraction;
    uint32_t file; /* its place among the job's inputs */
    std::function<void(const std::string &)> note;
};

struct ProductColumn {
    std::string name;
    cp_type type;
    std::string unit = {};
    uint32_t flags = 0;
    std::string refers_to = {};
};

struct Product {
    std::string name, suffix;
    std::vector<ProductColumn> columns;
};

/* Every source has these products first. */
enum { EVENTS, HITS };

/* Where one event goes. */
struct Target {
    const std::vector<Product> &products;
    const std::vector<cp_table> &tables;
    cp_event event;

    /* NULL if the job does not use the column, or the product lacks it. */
    template <class T = void> T *column(size_t product, const std::string &name) const {
        const std::vector<ProductColumn> &columns = products[product].columns;
        for (uint32_t i = 0; i < columns.size(); i++)
            if (columns[i].name == name)
                return static_cast<T *>(cp_column_data(event, tables[product], i));
        return nullptr;
    }
    template <class T> void set(size_t product, const std::string &name, size_t row, T value) const {
        if (T *values = column<T>(product, name))
            values[row] = value;
    }
    /* As many as `offer` asked for. */
    uint32_t room(size_t product) const {
        return cp_row_capacity(event, tables[product]);
    }
    void set_rows(size_t product, size_t rows) const {
        cp_set_rows(event, tables[product], (uint32_t)rows);
    }
};

struct Identity {
    uint32_t run;
    uint64_t number;
};

class Source {
  public:
    uint64_t events = 0;
    std::vector<Product> products;
    Names collections;                   /* that are joined as hits */
    Names stores;                        /* the EDM4hep collections that hold those hits */
    std::vector<uint32_t> store_numbers; /* their places among those of all the job's files; the module sets these */
    bool simulated = false;
    std::string scaled_by; /* the sampling fractions that an earlier job has divided the hits by */

    virtual ~Source() = default;
    /* The event's first entry; for the number of events, the tree's end. */
    virtual uint64_t entry_of(uint64_t event) const {
        return event;
    }
    /* With the reader at the event: sets the most rows that it has in each product. Any thread, as is `fill`. */
    virtual Identity offer(Reader &reader, uint64_t event, size_t *rows) const = 0;
    virtual void fill(Reader &reader, const Target &target) const = 0;
};

/* NULL if the tree has no calorimeter hits of EDM4hep. */
std::unique_ptr<Source> open_edm4hep(Tree &tree, const Options &options);
std::unique_ptr<Source> open_flat(Tree &tree, const Options &options);

#endif
