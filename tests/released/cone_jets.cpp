// Jets from clusters, in ordinary C++ on the host. In a CUDA job the framework copies the clusters here and the jets
// back, so this is how to call a library that knows nothing of GPUs.
#include <calopipe/clusters.h>
#include <calopipe/math.h>

#include <algorithm>
#include <exception>
#include <numeric>
#include <vector>

#define JETS_COLUMNS(X)                                  \
    X(float, et, 1, 0, "MeV", "sum over the clusters")   \
    X(float, eta, 1, 0, "", "of the leading cluster")    \
    X(float, phi, 1, 0, "rad", "of the leading cluster") \
    X(uint32_t, clusters, 1, 0, "", "the number in the jet")
CP_TABLE(jets, JETS_COLUMNS)

namespace {

struct cone_jets {
    double radius;
    float seed_et;
    cp_table clusters, jets;
};

struct jet {
    uint32_t leader, clusters;
    double et;
};

// In descending et, each cluster joins the first jet within the radius, or else may start one.
std::vector<jet> find_jets(const cone_jets &self, const cp_clusters_const &clusters) {
    std::vector<uint32_t> order(clusters.rows);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](uint32_t a, uint32_t b) { return clusters.et[a] > clusters.et[b]; });
    std::vector<jet> found;
    for (const uint32_t c : order) {
        const auto near = std::find_if(found.begin(), found.end(), [&](const jet &other) {
            const double deta = double(clusters.eta[c]) - double(clusters.eta[other.leader]);
            const double dphi = cp_wrap_phi(double(clusters.phi[c]) - double(clusters.phi[other.leader]));
            return deta * deta + dphi * dphi < self.radius * self.radius;
        });
        if (near != found.end()) {
            near->clusters++;
            near->et += double(clusters.et[c]);
        } else if (clusters.et[c] > self.seed_et) {
            found.push_back({c, 1, double(clusters.et[c])});
        }
    }
    return found;
}

void produce_event(const cone_jets &self, cp_event event) {
    const cp_clusters_const clusters = cp_clusters_read(event, self.clusters);
    const std::vector<jet> found = find_jets(self, clusters);
    if (!cp_set_rows(event, self.jets, uint32_t(found.size())))
        return;
    const jets out = jets_write(event, self.jets);
    for (uint32_t j = 0; j < out.rows; j++) {
        out.et[j] = float(found[j].et);
        out.eta[j] = clusters.eta[found[j].leader];
        out.phi[j] = clusters.phi[found[j].leader];
        out.clusters[j] = found[j].clusters;
    }
}

// No exception may leave a callback, since C calls it.
int produce(const void *state, cp_context *context) try {
    for (uint32_t index = 0; index < cp_batch_events(context); index++)
        produce_event(*static_cast<const cone_jets *>(state), cp_host_event(context, index));
    return CP_OK;
} catch (const std::exception &error) {
    return cp_fail(context, "%s", error.what());
}

const cp_param params[] = {
    CP_DOUBLE(cone_jets, radius, "0.4", "", 0, CP_HUGE, "in eta and phi"),
    CP_FLOAT(cone_jets, seed_et, "5 GeV", "MeV", 0, CP_HUGE, "a cluster above this may start a jet"),
    CP_PARAMS_END,
};

const cp_port ports[] = {
    CP_INPUT(cone_jets, clusters, cp_clusters, "the clusters"),
    CP_PRODUCT(cone_jets, jets, "", jets, "the jets, in the order of their leading clusters"),
    CP_PORTS_END,
};

} // namespace

CP_MODULE = {
    CP_MODULE_HEAD,
    .name = "cone_jets",
    .help = "Gathers clusters into cones around the hardest.",
    .flags = CP_HOST_ONLY,
    .state_size = sizeof(cone_jets),
    .params = params,
    .ports = ports,
    .produce = produce,
};
