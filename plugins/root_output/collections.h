/* Turns the job's clusters into EDM4hep's, whose `hits` point at the hits of the input file. */
#ifndef ROOT_OUTPUT_COLLECTIONS_H
#define ROOT_OUTPUT_COLLECTIONS_H

#include "storage.h"

#include <calopipe/output.h>

#include <deque>

/* A table that the output reads, by the names of its columns. */
struct Table {
    cp_table handle = {};
    const cp_schema *schema = nullptr;

    /* CP_NONE unless there is a column of that name with one number of that type. */
    uint32_t find(const std::string &name, cp_type type) const;
    /* NULL for CP_NONE, and for a column that the batch lacks. */
    template <class T> const T *data(cp_event event, uint32_t column) const {
        return column == CP_NONE ? nullptr : static_cast<const T *>(cp_column_data(event, handle, column));
    }
};

class NewCollections {
  public:
    std::vector<Added> branches;
    std::vector<CollectionRow> rows;
    std::vector<std::pair<std::string, Names>> parameters;
    Names hit_collections; /* that the clusters point into */

    /* In `configure`. `origin_table` is root_input's table, and `stores` are the rows of the collections that it
     * counts. */
    NewCollections(const cp_output &output, cp_context *context, cp_table origin_table,
                   const std::vector<CollectionRow> &stores, const Metadata &metadata, uint32_t file_schema);
    /* Fills the branches. */
    void convert(cp_context *context, cp_event event);

  private:
    struct Clusters {
        std::string name;
        Table main, members;
        uint32_t energy, position[3];
        std::vector<std::pair<uint32_t, double>> shapes; /* a column, and the factor to GeV */
        uint32_t owner = CP_NONE, member = CP_NONE, weight = CP_NONE;
        /* What the members are: earlier clusters, cells of the geometry, or else hits. */
        const Clusters *inner = nullptr;
        bool of_cells = false;
        std::vector<std::pair<Table, uint32_t>> selections; /* that lead from the members' rows to those of the hits */
        size_t first_branch;
    };
    size_t add_collection(const std::string &name, const char *kind, const RecordType &type);
    void add_hits(const std::vector<CollectionRow> &stores, const Metadata &metadata);
    void add_clusters(const cp_output &output, const cp_output_table &table, cp_context *context, bool with_shapes);
    void choose_shapes(Clusters &clusters, const cp_output_table &table);
    void choose_members(Clusters &clusters, const cp_output_table &table, cp_context *context);
    void convert_hits(cp_event event);
    std::vector<uint32_t> member_rows(const Clusters &clusters, cp_context *context, cp_event event);
    void convert_members(const Clusters &clusters, cp_context *context, cp_event event, ClusterRecord *records);
    void convert_clusters(const Clusters &clusters, cp_context *context, cp_event event);

    RecordTypes types;
    uint32_t schema;
    cp_table origins;
    Table hits;
    uint32_t id, energy, time, position[3]; /* columns of the hits */
    std::vector<uint32_t> store_ids;
    bool writes_hits = false, warned = false;
    std::vector<ObjectID> hit_ids; /* of the current event, by row */
    std::deque<Clusters> all_clusters;
};

#endif
