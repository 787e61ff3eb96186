/* The job's results as TH1D and TH2D. Their statistics come from the centres of the bins. */
#include "writer.h"

#include <calopipe/real_sum.h>

#include <TFile.h>
#include <TH2.h>
#include <TKey.h>

#include <cstring>

namespace {

std::string attribute(const cp_result &result, const std::string &key) {
    for (const char *const *pair = result.attributes; pair && *pair; pair += 2)
        if (key == *pair)
            return pair[1];
    return "";
}

std::vector<double> values_of(const cp_result &result) {
    const bool real = cp_has_real_sums(result.attributes);
    size_t size = 1;
    for (uint32_t i = 0; i + real < result.rank; i++)
        size *= result.shape[i];
    std::vector<double> values(size);
    for (size_t i = 0; i < size; i++)
        values[i] = result.scale * (real ? cp_real_value(reinterpret_cast<const cp_real_sum *>(result.counts) + i)
                                         : (double)result.counts[i]);
    return values;
}

std::vector<double> edges_of(const cp_result &result, const std::string &axis) {
    const std::string list = attribute(result, axis + "_edges");
    std::vector<double> edges;
    cp_quantity edge;
    for (const char *at = list.c_str(); (at = cp_parse_quantity(at, "", &edge));)
        edges.push_back(edge.value);
    return edges;
}

std::string label_of(const cp_result &result, const std::string &axis) {
    const std::string unit = attribute(result, axis + "_unit");
    return attribute(result, axis + "_label") + (unit.empty() ? "" : text(" [", unit, "]"));
}

/* An axis has a slot for what lies below, its bins, and slots for what lies above and for NaN. ROOT counts NaN as
 * above.
 */
std::unique_ptr<TH1> histogram_of(const cp_result &result, const cp_result *squares) {
    const std::vector<double> x = edges_of(result, "x"), y = edges_of(result, "y");
    const int across = (int)x.size() - 1, up = (int)y.size() - 1;
    std::unique_ptr<TH1> made;
    if (y.empty())
        made = std::make_unique<TH1D>("", "", across, x.data());
    else
        made = std::make_unique<TH2D>("", "", across, x.data(), up, y.data());
    made->Sumw2();
    made->GetXaxis()->SetTitle(label_of(result, "x").c_str());
    made->GetYaxis()->SetTitle(label_of(result, "y").c_str());
    const std::vector<double> sums = values_of(result), variances = squares ? values_of(*squares) : sums;
    const int slots = y.empty() ? 1 : (int)result.shape[1];
    for (int i = 0; i < (int)sums.size(); i++) {
        const int bin = made->GetBin(std::min(i / slots, across + 1), std::min(i % slots, up + 1));
        made->AddBinContent(bin, sums[i]);
        (*made->GetSumw2())[bin] += variances[i];
    }
    return made;
}

/* Any other result, such as a tally, has a bin for each number. */
std::unique_ptr<TH1> numbers_of(const cp_result &result) {
    const std::vector<double> values = values_of(result);
    const int size = (int)values.size();
    auto made = std::make_unique<TH1D>("", "", size, 0, size);
    for (int i = 0; i < size; i++)
        made->AddBinContent(i + 1, values[i]);
    std::string title;
    for (const char *const *pair = result.attributes; pair && *pair; pair += 2)
        title += text(title.empty() ? "" : ", ", pair[0], ": ", pair[1]);
    made->TNamed::SetTitle(title.c_str());
    return made;
}

} // namespace

void write_results(RootFile &piece, const cp_output_record &record) {
    const cp_result *const end = record.results + record.result_count;
    const auto find = [&](const std::string &name) {
        const cp_result *found =
            std::find_if(record.results, end, [&](const cp_result &one) { return name == one.name; });
        return found == end ? nullptr : found;
    };
    for (const cp_result *result = record.results; result < end; result++) {
        const std::string section(result->name, strcspn(result->name, "/"));
        const cp_result *counts = find(section + "/counts"), *squares = find(section + "/squares");
        const bool binned = counts && attribute(*counts, "kind") == "histogram";
        if (binned && result == squares)
            continue;
        const bool plotted = binned && result == counts;
        const std::unique_ptr<TH1> made = plotted ? histogram_of(*result, squares) : numbers_of(*result);
        const std::string name = identifier(plotted ? section : result->name);
        if (name == "events" || piece.file->GetKey(name.c_str()))
            throw Failure(text("the file has something else called ", name, "; rename the section [", section, "]"));
        made->SetName(name.c_str());
        if (plotted)
            made->TNamed::SetTitle(section.c_str());
        made->ResetStats();
        piece.file->WriteTObject(made.get());
    }
}

ResultSums::ResultSums() = default;
ResultSums::~ResultSums() = default;

/* The pieces of one job have the same histograms, in the same order. */
void ResultSums::add(const RootFile &piece) {
    size_t next = 0;
    for (TObject *item : *piece.file->GetListOfKeys()) {
        auto *key = static_cast<TKey *>(item);
        std::unique_ptr<TH1> own(starts_with(key->GetClassName(), "TH") ? key->ReadObject<TH1>() : nullptr);
        if (!own)
            continue;
        own->SetDirectory(nullptr);
        if (next++ == sums.size())
            sums.push_back(std::move(own));
        else
            sums[next - 1]->Add(own.get());
    }
}

void ResultSums::write(RootFile &whole) const {
    for (const std::unique_ptr<TH1> &sum : sums) {
        sum->ResetStats();
        whole.file->WriteTObject(sum.get());
    }
}
