/* A source that reads ROOT files: flat trees and EDM4hep, as TTrees or RNTuples. docs/root.md describes it. */
#include "source.h"

#include "plugins/root/podio.h"
#include <calopipe/deposits.h>
#include <calopipe/output.h>

#include <set>
#include <sys/stat.h>

namespace {

class Input;

struct input_state {
    cp_words files, collections, clusters, map, unit;
    const char *tree, *encoding, *particles;
    bool true_showers, incomplete;
    uint32_t id_bits;
    cp_numbers sampling_fraction;
    Input *input;
};

const cp_param params[] = {
    CP_PATHS(input_state, files, NULL,
             "The ROOT files, patterns for them, or URLs such as root://HOST//PATH, in order."),
    CP_TEXT(input_state, tree, "", "The TTree or RNTuple to read; by default the only one, or the one called events."),
    CP_WORDS(input_state, collections, "",
             "The EDM4hep collections that are joined as hits; by default all digitised ones, or else all simulated."),
    CP_SAMPLING_FRACTION(input_state),
    CP_TEXT(input_state, encoding, "",
            "The bit fields of EDM4hep's cell ids, such as system:5,layer:9,x:32:-16, if the file does not give them."),
    CP_TEXT(input_state, particles, "", "The EDM4hep collection of true particles, or none; by default MCParticles."),
    CP_WORDS(input_state, clusters, "",
             "The EDM4hep cluster collections to read with their members; NAME=STORED gives one another name."),
    CP_BOOL(input_state, true_showers, "false",
            "Whether to make the collection showers from the contributions to EDM4hep's simulated hits."),
    CP_WORDS(input_state, map, "",
             "Names the branches of a flat tree, each as COLUMN=BRANCH; COLUMN= leaves that column out."),
    CP_WORDS(input_state, unit, "",
             "The units of a flat tree's branches that name none: GeV for all energies, or COLUMN=UNIT for one."),
    CP_CHOICE(input_state, id_bits, "auto", "auto 32 64", "How many bits the negative ids of a flat tree have."),
    CP_BOOL(input_state, incomplete, "false",
            "Whether to read several shards or parts of a job's output although others are missing."),
    CP_PARAMS_END};

Names names_of(cp_words words) {
    return {words.word, words.word + words.count};
}

std::string lines(const Names &names) {
    std::string all;
    for (const std::string &name : names)
        all += name + "\n";
    return all;
}

std::string choose_tree(const RootFile &file, const std::string &wanted) {
    const Names trees = file.trees();
    if (!wanted.empty() && !contains(trees, wanted))
        throw Failure(text(file.path, " ", lacks("tree", wanted, trees)), "tree");
    if (trees.empty())
        throw Failure(text(file.path, " has no tree"));
    if (wanted.empty() && trees.size() > 1 && !contains(trees, "events"))
        throw Failure(text(file.path, " has the trees ", listing(trees), "; choose one with the key \"tree\""), "tree");
    return !wanted.empty() ? wanted : trees.size() == 1 ? trees[0] : "events";
}

struct OpenFile {
    Options options;
    RootFile file;
    std::unique_ptr<Tree> tree;
    std::unique_ptr<Source> source;

    OpenFile(const std::string &path, const Options &chosen)
        : options(chosen), file(path), tree(open_tree(file, choose_tree(file, options.tree))) {
        const auto refuse = [&](bool given, const char *key, const char *kind) {
            if (given)
                tree->fail(text(" is read as ", kind, ", to which the key \"", key, "\" does not apply"), key);
        };
        const bool names_ids = std::any_of(options.map.begin(), options.map.end(),
                                           [](const std::string &item) { return starts_with(item, "id="); });
        if (!names_ids && (source = open_edm4hep(*tree, options))) {
            refuse(!options.map.empty(), "map", "EDM4hep");
            refuse(!options.unit.empty(), "unit", "EDM4hep");
            refuse(options.id_bits, "id_bits", "EDM4hep");
            return;
        }
        refuse(!options.collections.empty() && options.collections != Names{"hits"}, "collections", "a flat tree");
        refuse(!options.clusters.empty(), "clusters", "a flat tree");
        refuse(options.true_showers, "true_showers", "a flat tree");
        refuse(!options.encoding.empty(), "encoding", "a flat tree");
        refuse(!options.particles.empty(), "particles", "a flat tree");
        source = open_flat(*tree, options);
    }

    /* What the job gets of it. Files that are read together must agree in this. */
    Names contents() const {
        Names all = {source->simulated ? "simulated deposits" : "measured energies"};
        for (size_t i = 0; i < source->collections.size(); i++)
            all.push_back(text(source->collections[i], " as collection ", i));
        for (const Product &product : source->products)
            for (const ProductColumn &column : product.columns)
                all.push_back(text("the column ", product.name, product.suffix, ".", column.name, " (",
                                   cp_type_name(column.type), column.unit.empty() ? "" : ", ", column.unit, ")"));
        return all;
    }
};

/* Changes when a local file does. */
std::string stamp_of(const std::string &path) {
    struct stat status;
    return stat(path.c_str(), &status)
               ? ""
               : text(status.st_ino, " ", status.st_size, " ", status.st_mtim.tv_sec, " ", status.st_mtim.tv_nsec);
}

/* Adds the file to `pieces` if a job wrote it. */
void note_piece(const RootFile &file, const char *path, std::vector<cp_piece_place> &pieces) {
    const std::string record = file.read_text(PROVENANCE_KEY);
    cp_host_pool pool = {};
    cp_provenance provenance;
    if (cp_error error = {};
        !record.empty() && cp_parse_provenance(record.c_str(), &pool, &provenance, &error) == CP_OK)
        pieces.push_back(cp_place_piece(path, &provenance));
    cp_pool_free(&pool);
}

/* A file is open from the first of its events that is claimed until the last is filled. */
class Input {
  public:
    uint64_t events = 0;

    Input(const input_state &state, cp_context *context) {
        options = {names_of(state.collections),
                   names_of(state.clusters),
                   names_of(state.map),
                   names_of(state.unit),
                   state.tree,
                   state.encoding,
                   state.particles,
                   state.true_showers,
                   32 * state.id_bits,
                   state.sampling_fraction,
                   0,
                   [this](const std::string &sentence) { note(sentence); }};
        if (!state.files.count)
            throw Failure("names no file to read", "files");
        std::vector<cp_piece_place> pieces;
        for (uint32_t i = 0; i < state.files.count; i++) {
            if (cp_stopping(context))
                throw Failure("was stopped while it opened its files");
            files.push_back({state.files.word[i], stamp_of(state.files.word[i]), events});
            const std::shared_ptr<OpenFile> file = open(i);
            events += files.back().events = file->source->events;
            current = i == 0 ? file : current;
            scaled_by = scaled_by.empty() ? file->source->scaled_by : scaled_by;
            if (state.files.count > 1)
                note_piece(file->file, state.files.word[i], pieces);
        }
        if (cp_error error = {};
            !pieces.empty() && cp_check_pieces(pieces.data(), (uint32_t)pieces.size(), state.incomplete, &error))
            throw Failure(error.text, "files");
        declare(context, names_of(state.files));
        tell_notes(context);
    }

    /* A job of few events has no more threads than those, and must not unpack ahead for more. */
    void count_threads(cp_context *context) {
        const char *taken = cp_job_info(context, "events");
        threads = (uint32_t)cp_least(std::stoul(cp_job_info(context, "threads")), taken ? std::stoull(taken) : 1);
        current->tree->cache.restart(threads);
    }

    void reserve(cp_context *context) const {
        for (size_t i = 0; i < tables.size(); i++)
            cp_reserve(context, tables[i], typical_rows[i]);
    }

    /* A batch ends with its file. */
    void claim(cp_context *context, uint64_t position) {
        if (position >= events)
            return;
        const auto after = std::upper_bound(files.begin(), files.end(), position,
                                            [](uint64_t wanted, const File &file) { return wanted < file.first; });
        const File &place = after[-1];
        if (const auto number = (uint32_t)(&place - files.data()); current->options.file != number)
            current = open(number);
        cp_claim_from(context, place.path);
        Reader reader(*current->tree, true);
        std::vector<uint32_t> rows(tables.size());
        uint64_t end = position;
        for (; end < place.first + place.events; end++) {
            const Identity event = offer(*current, reader, end - place.first, rows);
            if (!cp_claim_event(context, event.run, event.number, rows.data()))
                break;
        }
        const std::lock_guard<std::mutex> lock(mutex);
        if (end > position)
            waiting[position] = {current, place.first, end - position};
        claimed = end;
        release_blocks(*current, place.first);
    }

    void fill(cp_context *context, uint32_t first, uint32_t count) {
        const uint64_t position = cp_event_position(cp_host_event(context, 0));
        std::unique_lock<std::mutex> lock(mutex);
        const Batch batch = waiting.at(position);
        lock.unlock();
        const Source &source = *batch.file->source;
        {
            Reader reader(*batch.file->tree);
            for (uint32_t i = first; i < first + count; i++) {
                const uint64_t event = position + i - batch.file_first;
                reader.go_to(source.entry_of(event), source.entry_of(event + 1));
                source.fill(reader, {source.products, tables, cp_host_event(context, i)});
            }
        }
        tell_notes(context);
        lock.lock();
        if ((waiting.at(position).unfilled -= count) == 0)
            waiting.erase(position);
        release_blocks(*batch.file, batch.file_first);
    }

  private:
    struct File {
        const char *path;
        std::string stamp;
        uint64_t first, events = 0; /* `first` is the position of its first event in the job's input */
    };
    struct Batch {
        std::shared_ptr<OpenFile> file;
        uint64_t file_first, unfilled;
    };

    static Identity offer(const OpenFile &file, Reader &reader, uint64_t event, std::vector<uint32_t> &rows) {
        thread_local std::vector<size_t> wide;
        wide.assign(rows.size(), 0);
        reader.go_to(file.source->entry_of(event));
        const Identity identity = file.source->offer(reader, event, wide.data());
        for (size_t i = 0; i < rows.size(); i++)
            rows[i] = (uint32_t)cp_least(wide[i], UINT32_MAX); /* the engine refuses that many */
        return identity;
    }

    std::shared_ptr<OpenFile> open(uint32_t number) {
        const File &place = files[number];
        options.file = number;
        auto file = std::make_shared<OpenFile>(place.path, options);
        if (stamp_of(place.path) != place.stamp || (place.events && place.events != file->source->events))
            file->tree->fail(": it has changed since the job began");
        const Names own = file->contents();
        contents = number == 0 ? own : contents;
        const auto refuse_any = [](const Names &these, const Names &those, const char *path, const char *other) {
            for (const std::string &item : these)
                if (!contains(those, item))
                    throw Failure(text(path, " has ", item, ", and ", other, " does not; read them in separate jobs"),
                                  "files");
        };
        refuse_any(own, contents, place.path, files[0].path);
        refuse_any(contents, own, files[0].path, place.path);
        if (number && own != contents)
            file->tree->fail(text(" has its columns in another order than ", files[0].path), "files");
        for (const std::string &store : file->source->stores) {
            if (!contains(stores, store))
                stores.push_back(store);
            file->source->store_numbers.push_back(
                (uint32_t)(std::find(stores.begin(), stores.end(), store) - stores.begin()));
        }
        file->tree->cache.restart(threads);
        return file;
    }

    void declare(cp_context *context, const Names &paths) {
        const Source &source = *current->source;
        for (const Product &product : source.products) {
            std::vector<cp_column> columns;
            for (const ProductColumn &column : product.columns) /* optional, so that it is read only if it is used */
                columns.push_back(
                    {column.name.c_str(), column.type, 1, column.flags | CP_OPTIONAL, column.unit.c_str(), ""});
            const cp_schema schema = {columns.data(), (uint32_t)columns.size()};
            const cp_port port = {CP_ROLE_PRODUCT,
                                  product.name == ORIGINS ? (uint32_t)CP_PORT_HIDDEN : 0,
                                  nullptr,
                                  product.suffix.c_str(),
                                  product.name.c_str(),
                                  &schema,
                                  0,
                                  "from the files"};
            must(cp_declare(context, &port, &tables.emplace_back()));
            for (uint32_t i = 0; i < schema.count; i++)
                if (!product.columns[i].refers_to.empty())
                    cp_set_reference(context, tables.back(), i, product.columns[i].refers_to.c_str());
            if (product.name == ORIGINS) {
                cp_set_attribute(context, tables.back(), "files", lines(paths).c_str());
                cp_set_attribute(context, tables.back(), "stores", lines(stores).c_str());
            }
        }
        std::vector<const char *> joined;
        for (const std::string &name : source.collections)
            joined.push_back(name.c_str());
        must(cp_describe_hits(context, tables[HITS], options.sampling_fraction,
                              {joined.data(), (uint32_t)joined.size()}, source.simulated));
        if (!scaled_by.empty())
            cp_set_attribute(context, tables[HITS], "sampling_fraction", scaled_by.c_str());
        if (options.true_showers && source.simulated && !options.sampling_fraction.count)
            cp_set_attribute(context, tables[tables.size() - 2], "deposits", "simulated");
        typical_rows.resize(tables.size());
        if (Reader reader(*current->tree); source.events)
            offer(*current, reader, 0, typical_rows);
    }

    /* With the lock held. */
    void release_blocks(OpenFile &file, uint64_t file_first) const {
        const uint64_t needed = waiting.empty() ? claimed : waiting.begin()->first;
        if (needed > file_first)
            file.tree->cache.pass(file.source->entry_of(cp_least(needed - file_first, file.source->events)));
    }

    void note(const std::string &sentence) {
        const std::lock_guard<std::mutex> lock(mutex);
        if (noted.insert(sentence).second)
            untold.push_back(sentence);
    }

    void tell_notes(cp_context *context) {
        const std::lock_guard<std::mutex> lock(mutex);
        for (const std::string &sentence : untold)
            cp_warn(context, "%s", sentence.c_str());
        untold.clear();
    }

    Bytes::Reuse reuse;
    Options options;
    uint32_t threads = 1;
    std::vector<File> files;
    Names contents, stores;
    std::string scaled_by; /* as in the first file that says so */
    std::vector<cp_table> tables;
    std::vector<uint32_t> typical_rows;
    std::shared_ptr<OpenFile> current;

    std::mutex mutex;                  /* for the rest */
    std::map<uint64_t, Batch> waiting; /* claimed and not yet filled, by their first position */
    uint64_t claimed = 0;
    std::set<std::string> noted;
    Names untold;
};

Input &input_of(const void *state) {
    return *static_cast<const input_state *>(state)->input;
}

int configure(void *state, cp_context *context) {
    auto *self = static_cast<input_state *>(state);
    return guarded(context, [&] { self->input = new Input(*self, context); });
}

int setup(void *state, cp_context *context) {
    return guarded(context, [&] { input_of(state).count_threads(context); });
}

int size(const void *state, cp_context *context) {
    input_of(state).reserve(context);
    return CP_OK;
}

int count(void *state, cp_context *, uint64_t *events) {
    *events = input_of(state).events;
    return CP_OK;
}

int claim(void *state, cp_context *context, uint64_t position) {
    return guarded(context, [&] { input_of(state).claim(context, position); });
}

int fill(const void *state, cp_context *context, uint32_t first, uint32_t events) {
    return guarded(context, [&] { input_of(state).fill(context, first, events); });
}

int finish(void *state, cp_context *, bool) {
    delete static_cast<input_state *>(state)->input;
    return CP_OK;
}

} // namespace

CP_MODULE = {CP_MODULE_HEAD,
             .name = "root_input",
             .help = "Reads hits from ROOT files: flat trees and EDM4hep, as TTrees or RNTuples. Only the columns that "
                     "the job uses are read.",
             .state_size = sizeof(input_state),
             .params = params,
             .configure = configure,
             .setup = setup,
             .size = size,
             .count = count,
             .claim = claim,
             .fill = fill,
             .finish = finish,
             .reads = "files",
             .neutral = "incomplete",
             .endings = ".root"};
