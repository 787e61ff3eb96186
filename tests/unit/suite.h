/* The main function of a CUnit suite:  CP_SUITE("scan", CP_TEST(empty_input), CP_TEST(one_row))  */
#ifndef CP_TESTS_SUITE_H
#define CP_TESTS_SUITE_H

#include <CUnit/Basic.h>

static inline int cp_run_suite(const char *name, const CU_TestInfo *tests) {
    if (CU_initialize_registry() != CUE_SUCCESS)
        return 1;
    CU_pSuite suite = CU_add_suite(name, NULL, NULL);
    for (; tests->pName; tests++)
        CU_add_test(suite, tests->pName, tests->pTestFunc);
    CU_basic_set_mode(CU_BRM_VERBOSE);
    /* CU_basic_run_tests reports only errors of CUnit itself. */
    const int failed = CU_basic_run_tests() != CUE_SUCCESS || CU_get_number_of_failure_records() != 0 ||
                       CU_get_number_of_tests_run() == 0;
    CU_cleanup_registry();
    return failed;
}

#define CP_TEST(function) \
    { #function, function }
#define CP_SUITE(name, ...)                                           \
    int main(void) {                                                  \
        const CU_TestInfo tests[] = {__VA_ARGS__, CU_TEST_INFO_NULL}; \
        return cp_run_suite(name, tests);                             \
    }

#endif
