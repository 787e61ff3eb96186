/* The way into ROOT: starting it, keeping its messages, and opening its files. */
#ifndef ROOT_SESSION_H
#define ROOT_SESSION_H

#include "plugins/root/failure.h"

#include <functional>
#include <memory>

class TFile;
class TObject;

/* Runs `work`, which calls ROOT, and prints none of ROOT's messages. If ROOT reports an error or throws, the failure is
 * `what` and the first line of ROOT's reason. Any thread. */
void with_root(const std::string &what, const std::function<void()> &work);

struct RootFile {
    std::string path; /* or URL */
    TFile *file = nullptr;
    int descriptor = -1; /* of a local file */

    /* Opens a complete ROOT file for reading. */
    explicit RootFile(const std::string &place);
    /* Starts a ROOT file in the empty file behind `empty`, which stays open. `place` is its name for messages. */
    RootFile(const std::string &place, int empty, int compression);
    RootFile(const RootFile &) = delete;
    RootFile &operator=(const RootFile &) = delete;
    ~RootFile();

    /* The TTrees and RNTuples, with their folders in their names. */
    Names trees() const;
    bool is_rntuple(const std::string &tree) const;
    /* The text of the TObjString with that name, or "". */
    std::string read_text(const char *name) const;
    void write_text(const char *name, const std::string &content);
    /* Stores a tree that was filled in this file. Within with_root. */
    void write_tree(TObject &tree);
    /* Completes a file that was written. */
    void commit();

  private:
    void release() noexcept;
};

/* Under these names our own outputs hold their units, as a JSON object by branch, and their provenance. */
constexpr char UNITS_KEY[] = "calopipe_units", PROVENANCE_KEY[] = "calopipe_provenance";
/* A flat tree's file has the attributes that deposits.h describes, as a JSON object by table. */
constexpr char ATTRIBUTES_KEY[] = "calopipe_attributes";

#endif
