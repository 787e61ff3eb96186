#include "base/host.h"

#include "scratch_folder.h"
#include "suite.h"

#include <math.h>

static void the_least_limit_on_the_path_counts(void) {
    enter_scratch_folder();
    write_file("groups", "0::/batch/step\n");
    write_file("batch/memory.max", "1000\n");
    mkdir("batch/step", 0700);
    write_file("batch/step/memory.max", "max\n");
    write_file("batch/step/cpu.max", "250000 100000\n");
    write_file("cpu.max", "max 100000\n");
    CU_ASSERT(cgroup_limit("groups", ".", "", "memory.max", NULL) == 1000);
    CU_ASSERT(cgroup_limit("groups", ".", "", "cpu.max", NULL) == 2.5);
    write_file("batch/step/memory.max", "900\n");
    CU_ASSERT(cgroup_limit("groups", ".", "", "memory.max", NULL) == 900);
    leave_scratch_folder();
}

static void version_1_and_no_groups(void) {
    enter_scratch_folder();
    write_file("groups", "6:cpuset:/\n5:cpuacct,cpu:/other\n4:memory:/docker/1234\n");
    write_file("memory/memory.limit_in_bytes", "4096\n");
    CU_ASSERT(cgroup_limit("groups", ".", "memory", "memory.limit_in_bytes", NULL) == 4096);
    write_file("cpu/cpu.cfs_quota_us", "-1\n");
    write_file("cpu/cpu.cfs_period_us", "100000\n");
    CU_ASSERT(isinf(cgroup_limit("groups", ".", "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")));
    mkdir("cpu/other", 0700);
    write_file("cpu/other/cpu.cfs_quota_us", "75000\n");
    write_file("cpu/other/cpu.cfs_period_us", "50000\n");
    CU_ASSERT(cgroup_limit("groups", ".", "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us") == 1.5);
    CU_ASSERT(isinf(cgroup_limit("groups", ".", "", "memory.max", NULL)));
    CU_ASSERT(isinf(cgroup_limit("absent", ".", "", "memory.max", NULL)));
    leave_scratch_folder();
}

CP_SUITE("host", CP_TEST(the_least_limit_on_the_path_counts), CP_TEST(version_1_and_no_groups))
