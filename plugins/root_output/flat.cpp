/* The flat tree `events`, as calopipe-convert writes it: a counter nTABLE and arrays TABLE_COLUMN for each table. */
#include "writer.h"

#include <TFile.h>
#include <TTree.h>
#include <jansson.h>

#include <map>

namespace {

using Json = std::unique_ptr<json_t, void (*)(json_t *)>;

struct FlatColumn {
    const cp_output_table *table;
    uint32_t index;
    std::string name;
    TBranch *branch = nullptr;

    const cp_column &column() const {
        return table->schema->columns[index];
    }
    bool is_scalar() const {
        return column().flags & CP_SCALAR;
    }
};

class FlatWriter : public EventWriter {
  public:
    explicit FlatWriter(const cp_output &from) : output(from), rows(from.table_count) {
        Names names = {"run", "event"};
        for (const cp_output_table *table = output.tables; table < output.tables + output.table_count; table++) {
            names.push_back(counter_of(*table));
            for (uint32_t i = 0; i < table->schema->count; i++) {
                const cp_column &column = table->schema->columns[i];
                const char *joint = column.flags & CP_SCALAR ? "_scalars_" : "_";
                if (table->chosen[i]) {
                    columns.push_back(
                        {table, i,
                         identifier(*table->collection ? text(table->name, joint, column.name) : column.name)});
                    names.push_back(columns.back().name);
                }
            }
        }
        std::sort(names.begin(), names.end());
        if (const auto twice = std::adjacent_find(names.begin(), names.end()); twice != names.end())
            throw Failure(text("two branches would be called ", *twice, "; rename a collection, or leave a column out"),
                          "collections");
    }

    void open(RootFile &piece) override {
        file = &piece;
        tree = std::make_unique<TTree>("events", "", 0, piece.file);
        tree->SetAutoSave(0);
        tree->Branch("run", &run, "run/i");
        tree->Branch("event", &number, "event/l");
        for (uint32_t i = 0; i < output.table_count; i++)
            if (const std::string counter = counter_of(output.tables[i]); *output.tables[i].collection)
                tree->Branch(counter.c_str(), &rows[i], (counter + "/I").c_str());
        for (FlatColumn &column : columns)
            column.branch = nullptr;
    }

    void append(cp_context *context, const cp_event *events, uint32_t count) override {
        for (FlatColumn &column : columns) {
            const bool present =
                !*column.table->collection || cp_has_column(context, column.table->table, column.index);
            if (count && present && !tree->GetEntriesFast())
                add_branch(column);
            if (count && present != (column.branch != nullptr))
                throw Failure(text("only some of the input has the column ", column.table->name, ".",
                                   column.column().name,
                                   ", so it cannot be written; leave it out with the key \"columns\""));
        }
        for (const cp_event *event = events; event < events + count; event++) {
            run = cp_event_run(*event);
            number = cp_event_number(*event);
            for (uint32_t i = 0; i < output.table_count; i++)
                rows[i] = (int32_t)cp_rows(*event, output.tables[i].table);
            for (const FlatColumn &column : columns)
                if (void *values = cp_column_data(*event, column.table->table, column.index); column.branch)
                    column.branch->SetAddress(values ? values : blank(column.column()));
            tree->Fill();
        }
    }

    void close() override {
        const Json units(json_object(), json_decref), attributes(json_object(), json_decref);
        for (FlatColumn &column : columns) {
            if (!tree->GetEntriesFast())
                add_branch(column);
            if (column.branch && *column.column().unit)
                json_object_set_new(units.get(), column.name.c_str(), json_string(column.column().unit));
        }
        for (const cp_output_table *table = output.tables; table < output.tables + output.table_count; table++) {
            if (*table->attributes)
                json_object_set_new(attributes.get(), table->name, json_object());
            for (const char *const *pair = table->attributes; *pair; pair += 2)
                json_object_set_new(json_object_get(attributes.get(), table->name), pair[0], json_string(pair[1]));
        }
        file->write_tree(*tree);
        write_json(UNITS_KEY, units);
        write_json(ATTRIBUTES_KEY, attributes);
    }

    void release() override {
        tree.reset();
    }

  private:
    void write_json(const char *key, const Json &object) {
        const std::unique_ptr<char, void (*)(void *)> json(json_dumps(object.get(), 0), free);
        if (!json)
            throw std::bad_alloc();
        file->write_text(key, json.get());
    }

    static std::string counter_of(const cp_output_table &table) {
        return text("n", identifier(table.name));
    }

    void add_branch(FlatColumn &column) {
        static const char codes[] = "bBsSiIlLFD"; /* in the order of cp_type */
        const cp_column &own = column.column();
        const std::string leaf =
            text(column.name, column.is_scalar() ? "" : text("[", counter_of(*column.table), "]"),
                 own.width > 1 ? text("[", own.width, "]") : "", "/", std::string(1, codes[own.type]));
        column.branch = tree->Branch(column.name.c_str(), blank(own), leaf.c_str());
    }

    /* Stands in for a column of the events that some input files lack: NaN, or 0 for integers. */
    void *blank(const cp_column &column) {
        std::vector<uint64_t> &values = blanks[{column.type, column.width}];
        values.resize(column.width, column.type == CP_F32   ? 0x7FC000007FC00000
                                    : column.type == CP_F64 ? 0x7FF8000000000000
                                                            : 0);
        return values.data();
    }

    const cp_output &output;
    std::vector<FlatColumn> columns;
    std::map<std::pair<cp_type, uint32_t>, std::vector<uint64_t>> blanks;
    RootFile *file = nullptr;
    std::unique_ptr<TTree> tree;
    uint32_t run = 0;
    uint64_t number = 0;
    std::vector<int32_t> rows; /* by table */
};

} // namespace

std::unique_ptr<EventWriter> flat_writer(const cp_output &output) {
    return std::make_unique<FlatWriter>(output);
}

void write_skipped(RootFile &piece, const cp_output_record &record) {
    if (!record.provenance.skipped)
        return;
    TTree tree(SKIPPED, "", 0, piece.file);
    cp_skipped_event event;
    std::string reason;
    tree.Branch("position", &event.position, "position/l");
    tree.Branch("run", &event.run, "run/i");
    tree.Branch("event", &event.number, "event/l");
    tree.Branch("reason", &reason);
    for (uint64_t i = 0; i < record.provenance.skipped; i++) {
        event = record.skipped[i];
        reason = event.reason;
        tree.Fill();
    }
    piece.write_tree(tree);
}
