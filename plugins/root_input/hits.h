/* The chosen collections of an EDM4hep file, joined as one table of hits: collection by collection, in stored order. */
#ifndef ROOT_INPUT_HITS_H
#define ROOT_INPUT_HITS_H

#include "layout.h"

/* A stored collection of hits. What it lacks is NULL. */
struct Store {
    std::string name;
    const Column *id, *energy, *position[3], *layer, *time;
    BitFields fields;
    std::optional<References> steps; /* the contributions to simulated hits */
    Ranges step_ranges;

    Store(const Layout &file, const std::string &collection);

    /* Calls `visit(hit, contributions, row)` for each contribution that the file has. `times` has a column of each of
     * the file's collections of them. */
    template <class Visit>
    void for_steps(Reader &reader, const Layout &file, const std::vector<const Column *> &times, Visit visit) const {
        if (!steps)
            return;
        const References::Values targets = steps->read(reader);
        const Ranges::Values ranges = step_ranges.read(reader, reader.count(*id), targets.index.count);
        std::optional<uint32_t> last_id;
        std::optional<size_t> owner;
        size_t size = 0;
        for (size_t hit = 0; hit < ranges.begin.count; hit++)
            for (size_t i = ranges.begin[hit]; i < ranges.end[hit]; i++) {
                if (targets.index[i] >= 0 && last_id != targets.id(i)) {
                    last_id = targets.id(i);
                    owner = file.contributions_of(name, targets.id(i));
                    size = owner ? reader.count(*times[*owner]) : 0;
                }
                if (targets.index[i] >= 0 && owner)
                    visit(hit, *owner, steps->follow(reader, targets.index[i], size));
            }
    }
};

/* An event's joined hits, for what is made from them. Energies are in MeV, before any sampling fraction. */
struct JoinedHits {
    std::vector<uint64_t> id;
    std::vector<float> energy, position[3];
    std::vector<uint8_t> collection;
    std::vector<std::vector<uint32_t>> rows; /* by store and stored row: the row in the table, or CP_NONE */
};

class HitReader {
  public:
    std::vector<Store> stores;
    std::vector<const Column *> step_times; /* by collection of contributions */
    bool simulated = false, placed = false;

    HitReader(const Layout &layout, const Choice &choice);
    std::vector<ProductColumn> columns() const;
    /* The most hits that the event has. */
    size_t count(Reader &reader) const;
    /* Fills the hits, the product `origins`, and `joined` unless that is NULL. */
    void fill(Reader &reader, const Target &target, size_t origins, JoinedHits *joined) const;

  private:
    struct Part {
        std::string name;
        size_t store;
        std::optional<References> subset;
    };
    struct Piece;
    struct Columns;
    std::vector<Piece> find_pieces(Reader &reader) const;
    void gather(Reader &reader, const std::vector<Piece> &pieces, const uint64_t *ids, const Columns &to) const;
    void gather_times(Reader &reader, const std::vector<Piece> &pieces, const Columns &to) const;
    bool is_copy(const Columns &all, uint32_t later, uint32_t earlier, const Target &target) const;
    void fill_by_rows(Reader &reader, const std::vector<Piece> &pieces, const uint64_t *ids, const Columns &to,
                      const Target &target, std::vector<uint32_t> &row_of, JoinedHits *joined) const;

    const Layout &file;
    std::vector<Part> parts;
    bool layered = false, timed = false, flagged = false, ids_start_again = true;
};

#endif
