/* The module root_output: a flat tree or EDM4hep, as a format of the output service. docs/root.md describes it. */
#include "storage.h"
#include "writer.h"

#include <cstring>

namespace {

struct root_output {
    cp_output output;
    int64_t compression;
    bool slim;
    EventWriter *writer;
    RootFile *piece;
};

const cp_param params[] = {
    CP_OUTPUT_PARAMS,
    CP_INT(root_output, compression, "1", "", 0, 9, "The zstd level of what is not copied as it is, or 0 for none."),
    CP_BOOL(root_output, slim, "false",
            "Whether an EDM4hep output keeps only the header, the hits and the new clusters."),
    CP_PARAMS_END};

int compression_setting(int64_t level) {
    constexpr int ZSTD = 500;
    return level ? ZSTD + (int)level : 0;
}

/* Runs the body of a format's call, unless something has failed before. */
void attempt(cp_error *error, const std::string &what, const std::function<void()> &work) {
    try {
        if (!error->status)
            with_root(what, work);
    } catch (const std::exception &failure) {
        cp_error_set(error, CP_ERROR, "%s", failure.what());
    }
}

std::string cannot_write(const char *path) {
    return text(path, ": cannot write it");
}

void write_provenance(RootFile &file, const cp_provenance &provenance, cp_error *error) {
    cp_host_pool pool = {};
    const char *printed = cp_print_provenance(&provenance, &pool, error);
    const std::string record = printed ? printed : "";
    cp_pool_free(&pool);
    file.write_text(PROVENANCE_KEY, record);
}

void open_piece(void *state, cp_context *, const cp_partial *file, cp_error *error) {
    auto *self = static_cast<root_output *>(state);
    attempt(error, cannot_write(file->path), [&] {
        self->piece = new RootFile(file->path, file->descriptor, compression_setting(self->compression));
        self->writer->open(*self->piece);
    });
}

void append(void *state, cp_context *context, const cp_event *events, uint32_t count, cp_error *error) {
    auto *self = static_cast<root_output *>(state);
    attempt(error, cannot_write(self->output.file), [&] { self->writer->append(context, events, count); });
}

void close_piece(void *state, cp_context *, const cp_output_record *record, cp_error *error) {
    auto *self = static_cast<root_output *>(state);
    attempt(error, cannot_write(self->output.file), [&] {
        self->writer->close();
        self->writer->release();
        write_skipped(*self->piece, *record);
        write_results(*self->piece, *record);
        write_provenance(*self->piece, record->provenance, error);
        self->piece->commit();
    });
    cp_error ignored = {};
    attempt(&ignored, "", [&] { self->writer->release(); });
    delete self->piece;
    self->piece = nullptr;
}

void read_record(const char *path, cp_host_pool *pool, cp_provenance *provenance, cp_error *error) {
    std::string record;
    try { /* the file of another format is refused without starting ROOT */
        record = error->status ? "" : RootFile(path).read_text(PROVENANCE_KEY);
    } catch (const std::exception &failure) {
        cp_error_set(error, CP_ERROR, "%s", failure.what());
    }
    if (record.empty())
        cp_error_set(error, CP_ERROR, "%s: no job of calopipe wrote this ROOT file", path);
    else
        cp_parse_provenance(record.c_str(), pool, provenance, error);
}

/* Joins one tree of the pieces that have it. An empty piece is no pattern, as it may have columns that others lack. */
uint64_t join_tree(const Names &pieces, const std::string &tree, RootFile &whole) {
    std::unique_ptr<RootFile> pattern, current;
    std::unique_ptr<TreeCopy> copy;
    uint64_t total = 0;
    for (const std::string &path : pieces) {
        auto next = std::make_unique<RootFile>(path);
        const uint64_t entries = contains(next->trees(), tree) ? storage_of(*next, tree).count(*next, tree) : 0;
        if (!entries)
            continue;
        total += entries;
        copy = copy ? std::move(copy) : storage_of(*next, tree).start(*next, tree, whole, {});
        copy->take_all(*next);
        (pattern ? current : pattern) = std::move(next);
    }
    if (copy)
        copy->close();
    return total;
}

uint64_t join(const char *const *pieces, uint32_t count, const cp_partial *file, const cp_provenance *whole,
              cp_error *error) {
    uint64_t events = 0;
    attempt(error, cannot_write(file->path), [&] {
        const char *level = cp_recorded_setting(whole, "compression");
        RootFile out(file->path, file->descriptor,
                     compression_setting(level ? (int64_t)cp_least(strtoul(level, nullptr, 10), 9) : 1));
        const Names paths(pieces, pieces + count);
        const RootFile first(paths[0]);
        events = join_tree(paths, EVENTS, out);
        join_tree(paths, SKIPPED, out);
        for (const std::string &tree : first.trees())
            if (tree != SKIPPED && (tree != EVENTS || !events))
                copy_tree(first, tree, out);
        ResultSums sums;
        for (const std::string &path : paths)
            sums.add(RootFile(path));
        sums.write(out);
        for (const char *key : {UNITS_KEY, ATTRIBUTES_KEY})
            if (const std::string content = first.read_text(key); !content.empty())
                out.write_text(key, content);
        write_provenance(out, *whole, error);
        out.commit();
    });
    return events;
}

const cp_format format = {open_piece, append, close_piece, read_record, join};

/* Parts and shards have their numbers before the last dot. */
int configure(void *state, cp_context *context) {
    auto *self = static_cast<root_output *>(state);
    if (cp_output_configure(state, context, &format))
        return CP_BAD_JOB;
    return guarded(context, [&] {
        const bool edm4hep = strstr(strrchr(self->output.file, '/'), ".edm4hep.");
        if (self->slim && !edm4hep)
            throw Failure("slim applies only to a file called NAME.edm4hep.root", "slim");
        if (edm4hep)
            with_root(cannot_write(self->output.file),
                      [&] { self->writer = edm4hep_writer(self->output, self->slim, context).release(); });
        else
            self->writer = flat_writer(self->output).release();
    });
}

int finish(void *state, cp_context *context, bool complete) {
    const int status = cp_output_finish(state, context, complete);
    delete static_cast<root_output *>(state)->writer;
    return status;
}

} // namespace

CP_MODULE = {CP_MODULE_HEAD,
             .name = "root_output",
             .help = "Writes a ROOT file: a flat tree or, as NAME.edm4hep.root, the EDM4hep input with the job's "
                     "clusters added. Either has the job's histograms, its skipped events and its resolved settings.",
             .state_size = sizeof(root_output),
             .params = params,
             .ports = cp_output_ports,
             .configure = configure,
             .setup = cp_output_setup,
             .consume = cp_output_consume,
             .finish = finish,
             .writes = "file",
             .neutral = "compression sync",
             .format = &format,
             .endings = ".root"};
