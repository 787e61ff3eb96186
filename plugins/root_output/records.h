/* The records of EDM4hep that we write, as plain structures with a description of their members. ROOT gets its classes
 * from the descriptions, so neither a dictionary nor its interpreter is needed. */
#ifndef ROOT_OUTPUT_RECORDS_H
#define ROOT_OUTPUT_RECORDS_H

#include "plugins/root/failure.h"

class TClass;

struct ObjectID {
    int32_t index;
    uint32_t collection;
};

struct HitRecord {
    uint64_t id;
    float energy, energy_error, time, position[3];
    int32_t type;
};

struct ClusterRecord {
    struct Range {
        uint32_t begin, end;
    };
    int32_t type;
    float energy, energy_error, position[3], position_error[6], theta, phi, direction_error[3];
    Range shape_parameters, subdetector_energies, clusters, hits;
};

struct RecordType {
    struct Member {
        std::string name;
        cp_type type;                       /* unless it is a record */
        const RecordType *record = nullptr; /* NULL for a number */
        uint32_t length = 0;                /* of an array */
    };
    std::string name;
    int version;
    uint32_t checksum; /* that podio's class has */
    size_t size;
    std::vector<Member> members; /* end to end, without gaps between them */
};

/* The types of one schema of EDM4hep. */
struct RecordTypes {
    static constexpr uint32_t OLDEST = 2, NEWEST = 6;
    RecordType object_id, vector, covariance, hit, cluster;

    explicit RecordTypes(uint32_t schema);
    RecordTypes(const RecordTypes &) = delete;
};

/* ROOT's class for the type, which is made if there is none. Fails if there is one with other members. */
TClass *class_of(const RecordType &type);

/* A branch or field that we add to the events: a vector of records or, without a type, of floats. */
struct Added {
    std::string name;
    const RecordType *type;
    std::vector<char> bytes = {}; /* the current event's, laid out as a vector of the records is */

    template <class T> T *resize(size_t count) {
        bytes.assign(count * sizeof(T), 0);
        return reinterpret_cast<T *>(bytes.data());
    }
};

#endif
