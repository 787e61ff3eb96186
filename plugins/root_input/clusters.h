/* The clusters that an EDM4hep file stores, and the true showers that its simulation shows. */
#ifndef ROOT_INPUT_CLUSTERS_H
#define ROOT_INPUT_CLUSTERS_H

#include "hits.h"

/* Gives two products: clusters, and their members. */
class ClusterReader {
  public:
    virtual ~ClusterReader() = default;
    /* Sets the most rows of the two. */
    virtual void count(Reader &reader, size_t *rows) const = 0;
    virtual void fill(Reader &reader, const JoinedHits &hits, const Target &target) const = 0;
};

/* These append their products. `wanted` is STORED or NAME=STORED. */
std::unique_ptr<ClusterReader> read_stored_clusters(const Layout &file, const HitReader &hits,
                                                    const std::string &wanted, std::vector<Product> &products);
std::unique_ptr<ClusterReader> read_true_showers(const Layout &file, const HitReader &hits,
                                                 const std::string &particles, std::vector<Product> &products);

/* Along the beam axis eta is infinite, and at the origin it is 0. */
std::pair<float, float> eta_and_phi(double x, double y, double z);

#endif
