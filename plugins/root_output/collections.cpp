#include "collections.h"

#include "plugins/root/podio.h"
#include "writer.h"

#include <cmath>
#include <cstring>
#include <unordered_map>

namespace {

/* A cluster collection's branches, from its first on. */
enum { CLUSTERS = 1, HITS, SHAPE_PARAMETERS, SUBDETECTOR_ENERGIES };

constexpr double GEV = 1000;
const char *const axes[] = {"x", "y", "z"};

Table open_table(cp_context *context, const std::string &name) {
    Table table;
    must(cp_open_table(context, "collections", name.c_str(), CP_PORT_CONSUME, &table.handle));
    table.schema = cp_get_schema(context, table.handle);
    return table;
}

void drop_others(cp_context *context, const Table &table, const std::vector<uint32_t> &kept) {
    for (uint32_t i = 0; i < table.schema->count; i++)
        if (!contains(kept, i))
            cp_drop_column(context, table.handle, i);
}

/* 1000 for MeV and for MeV/mm^3, and its square for MeV^2/mm^6. */
double size_in_gev(const std::string &unit) {
    return starts_with(unit, "MeV^2") ? GEV * GEV : starts_with(unit, "MeV") ? GEV : 1;
}

} // namespace

uint32_t Table::find(const std::string &name, cp_type type) const {
    for (uint32_t i = 0; i < schema->count; i++)
        if (const cp_column &own = schema->columns[i];
            name == own.name && own.type == type && own.width == 1 && !(own.flags & CP_SCALAR))
            return i;
    return CP_NONE;
}

NewCollections::NewCollections(const cp_output &output, cp_context *context, cp_table origin_table,
                               const std::vector<CollectionRow> &stores, const Metadata &metadata, uint32_t file_schema)
    : types(file_schema), schema(file_schema), origins(origin_table), hits(open_table(context, "hits")),
      id(hits.find("id", CP_U64)), energy(hits.find("energy", CP_F32)), time(hits.find("time", CP_F32)) {
    for (int axis = 0; axis < 3; axis++)
        position[axis] = hits.find(axes[axis], CP_F32);
    writes_hits = cp_get_attribute(context, hits.handle, "sampling_fraction");
    for (const CollectionRow &store : stores) {
        writes_hits |= store.type != "edm4hep::CalorimeterHitCollection";
        store_ids.push_back(store.id);
        hit_collections.push_back(store.name);
    }
    if (writes_hits)
        add_hits(stores, metadata);
    for (const cp_output_table *table = output.tables; table < output.tables + output.table_count; table++)
        if (contains(Names(output.collections.word, output.collections.word + output.collections.count), table->name))
            add_clusters(output, *table, context, metadata.has_parameters);
    std::vector<uint32_t> used;
    if (writes_hits)
        used = {id, energy, time, position[0], position[1], position[2]};
    for (const Clusters &clusters : all_clusters) {
        used.push_back(clusters.of_cells ? id : CP_NONE);
        if (clusters.position[0] == CP_NONE && !clusters.inner)
            used.insert(used.end(), {energy, position[0], position[1], position[2]});
    }
    drop_others(context, hits, used);
}

size_t NewCollections::add_collection(const std::string &name, const char *kind, const RecordType &type) {
    rows.push_back({collection_id(name), kind, false, schema, name, text("std::vector<", type.name, ">")});
    branches.push_back({name, &type});
    return branches.size() - 1;
}

/* podio does not check what a relation points at, and would misread any other kind of hit. Hits that the job
 * has scaled are written again too, so that they add up to their clusters. */
void NewCollections::add_hits(const std::vector<CollectionRow> &stores, const Metadata &metadata) {
    for (size_t i = 0; i < stores.size(); i++) {
        const std::string &name = hit_collections[i] += "_calibrated";
        add_collection(name, "edm4hep::CalorimeterHitCollection", types.hit);
        store_ids[i] = rows.back().id;
        for (size_t k = 0; k < std::min(metadata.keys.size(), metadata.values.size()); k++)
            if (metadata.keys[k] == stores[i].name + ENCODING_SUFFIX)
                parameters.emplace_back(name + ENCODING_SUFFIX, metadata.values[k]);
    }
}

void NewCollections::add_clusters(const cp_output &output, const cp_output_table &table, cp_context *context,
                                  bool with_shapes) {
    Clusters &clusters = all_clusters.emplace_back();
    const std::string &name = clusters.name = identifier(table.name);
    clusters.main = {table.table, table.schema};
    const auto chosen = [&](const char *column) {
        const uint32_t found = clusters.main.find(column, CP_F32);
        return found != CP_NONE && table.chosen[found] ? found : CP_NONE;
    };
    clusters.energy = chosen("energy");
    const bool placed = chosen("x") != CP_NONE && chosen("y") != CP_NONE && chosen("z") != CP_NONE;
    for (int axis = 0; axis < 3; axis++)
        clusters.position[axis] = placed ? chosen(axes[axis]) : CP_NONE;
    for (const cp_output_table *part = output.tables; part < output.tables + output.table_count; part++)
        if (part != &table && strcmp(part->collection, table.name) == 0 && clusters.member == CP_NONE)
            choose_members(clusters, *part, context);
    if (clusters.energy == CP_NONE || (clusters.member == CP_NONE && (output.members || !placed)))
        throw Failure(text("cannot write \"", table.name,
                           "\" as EDM4hep clusters, which need an energy, and members that ",
                           "are the input's hits or clusters written before them; a flat tree takes any collection"),
                      "collections");
    if (!placed && !clusters.inner && !clusters.of_cells && position[0] == CP_NONE)
        throw Failure(text("neither \"", table.name, "\" nor its hits have positions"), "collections");
    clusters.first_branch = add_collection(name, "edm4hep::ClusterCollection", types.cluster);
    branches.push_back({text("_", name, "_clusters"), &types.object_id});
    branches.push_back({text("_", name, "_hits"), &types.object_id});
    branches.push_back({text("_", name, "_shapeParameters"), nullptr});
    branches.push_back({text("_", name, "_subdetectorEnergies"), nullptr});
    if (with_shapes)
        choose_shapes(clusters, table);
    else
        cp_warn(context,
                "the input has no tree \"metadata\" that could name the shape parameters of %s, so they are left out",
                name.c_str());
}

/* Every further column, but for rows of other tables. */
void NewCollections::choose_shapes(Clusters &clusters, const cp_output_table &table) {
    Names names;
    for (uint32_t i = 0; i < table.schema->count; i++) {
        const cp_column &column = table.schema->columns[i];
        if (!table.chosen[i] || column.flags & (CP_SCALAR | CP_CELL_INDEX | CP_ROW_INDEX | CP_NEVER_NONE) ||
            column.type == CP_U64 || column.type == CP_I64 || i == clusters.energy || contains(clusters.position, i))
            continue;
        clusters.shapes.emplace_back(i, 1 / size_in_gev(column.unit));
        for (uint32_t k = 0; k < column.width; k++)
            names.push_back(column.width == 1 ? column.name : text(column.name, "_", k));
    }
    parameters.emplace_back(clusters.name + "__shapeParameterNames", names);
}

void NewCollections::choose_members(Clusters &clusters, const cp_output_table &table, cp_context *context) {
    const auto target_of = [&](const Table &from, uint32_t column) -> std::string {
        const char *target = cp_get_reference(context, from.handle, column);
        return target && from.find(from.schema->columns[column].name, CP_U32) == column ? target : "";
    };
    const Table members = clusters.members = {table.table, table.schema};
    uint32_t member = CP_NONE, cell = members.find("cell", CP_U32);
    clusters.owner = CP_NONE;
    clusters.weight = members.find("weight", CP_F32);
    for (uint32_t i = 0; i < table.schema->count; i++)
        if (table.chosen[i] && table.schema->columns[i].flags & CP_ROW_INDEX && table.schema->columns[i].type == CP_U32)
            clusters.owner = i;
        else if (table.chosen[i] && !target_of(members, i).empty())
            member = i;
    std::string target = member == CP_NONE ? "" : target_of(members, member);
    for (const Clusters &earlier : all_clusters)
        clusters.inner = &earlier != &clusters && earlier.name == identifier(target) ? &earlier : clusters.inner;
    clusters.of_cells = !clusters.inner && cell != CP_NONE && table.chosen[cell] && cp_has_geometry(context);
    while (!clusters.inner && !clusters.of_cells && !target.empty() && target != "hits") {
        const Table selection = open_table(context, target);
        const uint32_t source = selection.find("source_row", CP_U32);
        drop_others(context, selection, {source});
        clusters.selections.emplace_back(selection, source);
        target = source == CP_NONE ? "" : target_of(selection, source);
    }
    if (clusters.owner != CP_NONE)
        clusters.member = clusters.of_cells ? cell : target.empty() ? CP_NONE : member;
}

void NewCollections::convert_hits(cp_event event) {
    const podio_origins_const from = podio_origins_read(event, origins);
    std::vector<int32_t> counts(store_ids.size());
    hit_ids.resize(from.rows);
    for (uint32_t row = 0; row < from.rows; row++)
        hit_ids[row] = {writes_hits ? counts[from.store[row]]++ : (int32_t)from.index[row], store_ids[from.store[row]]};
    if (!writes_hits)
        return;
    std::vector<HitRecord *> records;
    for (size_t store = 0; store < counts.size(); store++)
        records.push_back(branches[store].resize<HitRecord>(counts[store]));
    const auto *ids = hits.data<uint64_t>(event, id);
    const float *energies = hits.data<float>(event, energy), *times = hits.data<float>(event, time);
    const float *at[] = {hits.data<float>(event, position[0]), hits.data<float>(event, position[1]),
                         hits.data<float>(event, position[2])};
    for (uint32_t row = 0; row < from.rows; row++) {
        HitRecord &record = records[from.store[row]][hit_ids[row].index];
        record.id = ids[row];
        record.energy = (float)((double)energies[row] / GEV);
        record.time = times ? times[row] : 0;
        for (int axis = 0; axis < 3; axis++)
            record.position[axis] = at[axis] ? at[axis][row] : 0;
    }
}

/* For each member, the row of its hit or of its inner cluster. */
std::vector<uint32_t> NewCollections::member_rows(const Clusters &clusters, cp_context *context, cp_event event) {
    const uint32_t *first = clusters.members.data<uint32_t>(event, clusters.member);
    std::vector<uint32_t> found(first, first + cp_rows(event, clusters.members.handle));
    for (const auto &[selection, source] : clusters.selections)
        for (uint32_t &row : found)
            row = selection.data<uint32_t>(event, source)[row];
    if (!clusters.of_cells)
        return found;
    std::unordered_map<uint64_t, uint32_t> by_id(hit_ids.size());
    for (uint32_t row = 0; row < hit_ids.size(); row++)
        if (const auto [place, is_new] = by_id.emplace(hits.data<uint64_t>(event, id)[row], row); !is_new)
            place->second = CP_NONE;
    const cp_geometry *geometry = cp_get_geometry(context);
    for (uint32_t &row : found) {
        const auto hit = by_id.find(geometry->id[row]);
        if (hit == by_id.end() || hit->second == CP_NONE)
            throw Failure(text("in event ", cp_event_run(event), ":", cp_event_number(event),
                               ", a cluster has the cell ", geometry->id[row],
                               ", for which the input has no single hit to point at; write a flat tree"));
        row = hit->second;
    }
    return found;
}

/* Clusters without a position get the mean of their members', weighted by the size of their energy. */
void NewCollections::convert_members(const Clusters &clusters, cp_context *context, cp_event event,
                                     ClusterRecord *records) {
    const std::vector<uint32_t> targets = member_rows(clusters, context, event);
    const uint32_t *owner = clusters.members.data<uint32_t>(event, clusters.owner);
    const float *weight = clusters.members.data<float>(event, clusters.weight);
    const Clusters *inner = clusters.inner;
    const auto *inner_records =
        inner ? reinterpret_cast<const ClusterRecord *>(branches[inner->first_branch].bytes.data()) : nullptr;
    const uint32_t inner_id = inner ? collection_id(inner->name) : 0;
    auto *references = branches[clusters.first_branch + (inner ? CLUSTERS : HITS)].resize<ObjectID>(targets.size());
    for (size_t i = 0; i < targets.size(); i++)
        references[i] = inner ? ObjectID{(int32_t)targets[i], inner_id} : hit_ids[targets[i]];
    if (weight && !warned &&
        (warned = std::any_of(weight, weight + targets.size(), [](float share) { return share != 1; })))
        cp_warn(context, "EDM4hep has no weights, so a hit that clusters share is listed in each; their energies count "
                         "only their shares");
    const cp_geometry *geometry = clusters.of_cells ? cp_get_geometry(context) : nullptr;
    const uint32_t *cells = clusters.members.data<uint32_t>(event, clusters.member);
    const auto coordinate = [&](uint32_t i, int axis) {
        return inner      ? inner_records[targets[i]].position[axis]
               : geometry ? (axis == 0   ? geometry->x
                             : axis == 1 ? geometry->y
                                         : geometry->z)[cells[i]]
                          : hits.data<float>(event, position[axis])[targets[i]];
    };
    for (uint32_t row = 0, end = 0; row < cp_rows(event, clusters.main.handle); row++) {
        const uint32_t begin = end;
        end = (uint32_t)(std::upper_bound(owner + begin, owner + targets.size(), row) - owner);
        (inner ? records[row].clusters : records[row].hits) = {begin, end};
        double sums[3] = {}, total = 0;
        for (uint32_t i = begin; i < end && clusters.position[0] == CP_NONE; i++) {
            const float own = inner ? inner_records[targets[i]].energy : hits.data<float>(event, energy)[targets[i]];
            const double size = (double)std::abs(own * (weight ? weight[i] : 1));
            total += size;
            for (int axis = 0; axis < 3; axis++)
                sums[axis] += size * (double)coordinate(i, axis);
        }
        for (int axis = 0; axis < 3 && total > 0; axis++)
            records[row].position[axis] = (float)(sums[axis] / total);
    }
}

void NewCollections::convert_clusters(const Clusters &clusters, cp_context *context, cp_event event) {
    const uint32_t count = cp_rows(event, clusters.main.handle);
    uint32_t width = 0;
    for (const auto &[column, factor] : clusters.shapes)
        width += clusters.main.schema->columns[column].width;
    auto *records = branches[clusters.first_branch].resize<ClusterRecord>(count);
    auto *shapes = branches[clusters.first_branch + SHAPE_PARAMETERS].resize<float>((size_t)count * width);
    for (uint32_t row = 0; row < count; row++) {
        records[row].energy = (float)((double)clusters.main.data<float>(event, clusters.energy)[row] / GEV);
        for (int axis = 0; axis < 3 && clusters.position[axis] != CP_NONE; axis++)
            records[row].position[axis] = clusters.main.data<float>(event, clusters.position[axis])[row];
        records[row].shape_parameters = {row * width, (row + 1) * width};
        for (const auto &[index, factor] : clusters.shapes) {
            const cp_column &column = clusters.main.schema->columns[index];
            const char *values =
                clusters.main.data<char>(event, index) + (size_t)row * column.width * cp_type_size(column.type);
            cp_convert_numbers(column.type, values, CP_F32, shapes, column.width, factor);
            shapes += column.width;
        }
    }
    if (clusters.member != CP_NONE)
        convert_members(clusters, context, event, records);
}

void NewCollections::convert(cp_context *context, cp_event event) {
    convert_hits(event);
    for (const Clusters &clusters : all_clusters)
        convert_clusters(clusters, context, event);
}
