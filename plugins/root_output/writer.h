/* The two layouts of the events in an output: a flat tree, and EDM4hep. */
#ifndef ROOT_OUTPUT_WRITER_H
#define ROOT_OUTPUT_WRITER_H

#include "plugins/root/session.h"

#include <calopipe/output.h>

/* It lasts for the job, and writes one piece at a time. All calls are made within with_root. */
class EventWriter {
  public:
    virtual ~EventWriter() = default;
    virtual void open(RootFile &piece) = 0;
    virtual void append(cp_context *context, const cp_event *events, uint32_t count) = 0;
    virtual void close() = 0;
    /* Lets go of the piece, whether or not it was closed. */
    virtual void release() = 0;
};

/* In `configure`. */
std::unique_ptr<EventWriter> flat_writer(const cp_output &output);
std::unique_ptr<EventWriter> edm4hep_writer(const cp_output &output, bool slim, cp_context *context);

/* The results as histograms, and the skipped events as a tree. */
constexpr char SKIPPED[] = "calopipe_skipped";
void write_results(RootFile &piece, const cp_output_record &record);
void write_skipped(RootFile &piece, const cp_output_record &record);

/* Sums the histograms of pieces. */
class ResultSums {
  public:
    ResultSums();
    ~ResultSums();
    void add(const RootFile &piece);
    void write(RootFile &whole) const;

  private:
    std::vector<std::unique_ptr<class TH1>> sums;
};

/* A name that ROOT's expressions can hold: clusters@3 becomes clusters_at3. */
inline std::string identifier(const std::string &name) {
    std::string plain;
    for (const char c : name) {
        const bool kept = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
        plain += kept ? std::string(1, c) : c == '@' ? "_at" : "_";
    }
    return plain;
}

#endif
