#include "plugins/root/session.h"

#include <TError.h>
#include <TFile.h>
#include <TKey.h>
#include <TObjString.h>
#include <TROOT.h>

#include <cstring>
#include <fcntl.h>
#include <mutex>
#include <sys/stat.h>
#include <unistd.h>

namespace {

thread_local std::string *first_error; /* set while this thread is in with_root */
ErrorHandlerFunc_t earlier_handler;    /* the host program's messages stay its own */

void keep_message(int level, Bool_t abort, const char *location, const char *message) {
    if (!first_error)
        return earlier_handler(level, abort, location, message);
    if (level >= kError && first_error->empty())
        *first_error = message;
    if (abort) /* ROOT does not expect to go on */
        throw std::runtime_error(message);
}

/* ROOT's interpreter asks a compiler on the PATH where the standard headers are. conda-forge's lies beside ROOT. */
void start_root() {
    const char *variable = getenv("PATH");
    const std::string path = variable ? variable : "/usr/bin:/bin";
    setenv("PATH", text(path, ":/usr/bin:/bin:", TROOT::GetBinDir().Data()).c_str(), 1);
    ROOT::EnableThreadSafety();
    (void)gROOT;
    setenv("PATH", path.c_str(), 1);
    earlier_handler = SetErrorHandler(keep_message);
}

std::string first_line(const std::string &message) {
    std::string line = message.substr(0, std::min<size_t>(message.find('\n'), 300));
    line.erase(line.find_last_not_of(" .!") + 1);
    return line;
}

/* ROOT would take # and ? in a file's name for parts of a URL, and expand $. */
std::string name_for(int descriptor) {
    return text("/proc/self/fd/", descriptor);
}

/* TFile's own way to create a file replaces it, and so would lose the descriptor that the output service holds. */
struct FileOnDescriptor : TFile {
    FileOnDescriptor(const char *name, int descriptor, int compression) : TFile(name, "WEB", "", compression) {
        fD = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
        fOption = "CREATE";
        fWritable = true;
        Init(true);
    }
};

/* ROOT would try to recover such a file, and read a part of its events. */
void check_header(const std::string &path, int descriptor) {
    constexpr unsigned LARGE_FILE_VERSION = 1000000;
    unsigned char header[20];
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        throw Failure(text(path, ": cannot open it: ", strerror(errno)));
    if (!S_ISREG(status.st_mode))
        throw Failure(text(path, ": this is a folder, a pipe or a device, not a ROOT file"));
    if (pread(descriptor, header, sizeof header, 0) != sizeof header || memcmp(header, "root", 4) != 0)
        throw Failure(text(path, ": this is not a ROOT file"));
    const auto number = [&](int from, int bytes) {
        uint64_t value = 0;
        while (bytes--)
            value = value << 8 | header[from++];
        return value;
    };
    const uint64_t end = number(12, number(4, 4) >= LARGE_FILE_VERSION ? 8 : 4);
    if (end > (uint64_t)status.st_size)
        throw Failure(text(path, ": the ROOT file is cut short: it has ", status.st_size, " of its ", end, " bytes"));
}

void add_trees(TDirectory *folder, const std::string &prefix, Names &names, int depth) {
    constexpr int DEEPEST = 16;
    for (TObject *item : *folder->GetListOfKeys()) {
        const std::string kind = static_cast<TKey *>(item)->GetClassName(), name = prefix + item->GetName();
        const bool tree = kind == "TTree" || starts_with(kind, "TNtuple") || ends_with(kind, "::RNTuple");
        if (tree && !contains(names, name))
            names.push_back(name);
        if (TDirectory *inner = starts_with(kind, "TDirectory") ? folder->GetDirectory(item->GetName()) : nullptr)
            if (depth < DEEPEST)
                add_trees(inner, name + "/", names, depth + 1);
    }
}

} // namespace

void with_root(const std::string &what, const std::function<void()> &work) {
    static std::once_flag started;
    std::call_once(started, start_root);
    struct Listening {
        std::string reason, *outer = first_error;
        ~Listening() {
            first_error = outer;
        }
    } listening;
    first_error = &listening.reason;
    try {
        const TDirectory::TContext outside(nullptr); /* so that the host's current file gets none of our objects */
        work();
    } catch (const Failure &) {
        if (listening.reason.empty())
            throw;
    } catch (const std::exception &thrown) {
        listening.reason = listening.reason.empty() ? thrown.what() : listening.reason;
    }
    if (!listening.reason.empty())
        throw Failure(text(what, ": ", first_line(listening.reason)));
}

RootFile::RootFile(const std::string &place) : path(place) {
    try {
        if (path[0] == '/' || path.find("://") == std::string::npos) {
            descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not block us */
            check_header(path, descriptor);
        }
        with_root(text(path, ": ROOT cannot open it"), [&] {
            file = TFile::Open((descriptor < 0 ? path : name_for(descriptor)).c_str(),
                               descriptor < 0 ? "READ" : "READ_WITHOUT_GLOBALREGISTRATION");
            if (!file || file->IsZombie() || file->TestBit(TFile::kRecovered) || file->GetEND() > file->GetSize())
                throw Failure(text(path, ": the ROOT file is cut short or damaged, or its writer has not closed it"));
        });
    } catch (...) {
        release();
        throw;
    }
}

RootFile::RootFile(const std::string &place, int empty, int compression) : path(place) {
    try {
        with_root(text(path, ": cannot write it"), [&] { file = new FileOnDescriptor("output", empty, compression); });
    } catch (...) {
        release();
        throw;
    }
}

RootFile::~RootFile() {
    release();
}

void RootFile::release() noexcept {
    try {
        if (file)
            with_root(path, [&] { delete file; });
    } catch (...) { /* NOLINT(bugprone-empty-catch): the file was only read, or is being given up */
    }
    if (descriptor >= 0)
        close(descriptor);
}

Names RootFile::trees() const {
    Names names;
    with_root(text(path, ": ROOT cannot read it"), [&] { add_trees(file, "", names, 0); });
    return names;
}

bool RootFile::is_rntuple(const std::string &tree) const {
    const size_t slash = tree.rfind('/');
    TDirectory *folder = slash == std::string::npos ? file : file->GetDirectory(tree.substr(0, slash).c_str());
    const std::string kind = folder->GetKey(tree.substr(slash + 1).c_str())->GetClassName();
    if (kind == "ROOT::Experimental::RNTuple")
        throw Failure(text(path, ": an RNTuple of before ROOT 6.34 cannot be read; write it again, or as a TTree"));
    return kind == "ROOT::RNTuple";
}

std::string RootFile::read_text(const char *name) const {
    std::string content;
    with_root(text(path, ": ROOT cannot read its ", name), [&] {
        if (const std::unique_ptr<TObjString> found{file->Get<TObjString>(name)})
            content = found->GetString().Data();
    });
    return content;
}

void RootFile::write_text(const char *name, const std::string &content) {
    with_root(text(path, ": cannot write it"), [&] {
        const TObjString object(content.c_str());
        file->WriteTObject(&object, name);
    });
}

void RootFile::write_tree(TObject &tree) {
    const TDirectory::TContext current(file);
    tree.Write();
}

void RootFile::commit() {
    with_root(text(path, ": cannot write it"), [&] {
        file->Close();
        if (file->TestBit(TFile::kWriteError))
            throw Failure(text(path, ": cannot write it"));
    });
}
