#include "services/vm/machine.h"
#include "tests/unit/unit.h"

static char *features[] = {"sse2", "avx2"};

static Berth__V1__MachineInfo typical(Berth__V1__Shape *shape)
{
    *shape = (Berth__V1__Shape){.cpus = 1, .memory_bytes = 1 << 29, .disk_bytes = 1 << 30};
    return (Berth__V1__MachineInfo){
        .vmm = "qemu",
        .vmm_version = "10.0.2",
        .state_format = "QEMU 10.0",
        .cpu_model = "EPYC",
        .cpu_features = features,
        .n_cpu_features = 1,
        .kernel_digest = "aa",
        .shape = shape,
    };
}

static void test_upgrades_keep_snapshots(void **state)
{
    struct error err;
    Berth__V1__Shape shapes[2];
    Berth__V1__MachineInfo saved = typical(&shapes[0]);
    Berth__V1__MachineInfo here = typical(&shapes[1]);
    here.vmm_version = "10.0.3";
    here.kernel_digest = "bb";
    here.n_cpu_features = 2;
    here.shape->disk_bytes *= 2;
    assert_ok(machine_check(&saved, &here, &err), err);
}

#define assert_refused(change, text)                                                               \
    do {                                                                                           \
        saved = typical(&shapes[0]);                                                               \
        (change);                                                                                  \
        assert_fails(machine_check(&saved, &here, &err), err, ERROR_PRECONDITION, text);           \
    } while (0)

static void test_each_difference_is_named(void **state)
{
    struct error err;
    Berth__V1__Shape shapes[2];
    Berth__V1__MachineInfo saved;
    Berth__V1__MachineInfo here = typical(&shapes[1]);
    assert_refused(saved.vmm = "qemu-tcg", "VMM is \"qemu-tcg\", but here it is \"qemu\"");
    assert_refused(saved.state_format = "QEMU 9.2", "QEMU 9.2");
    assert_refused(saved.cpu_model = "Xeon", "Xeon");
    assert_refused(saved.n_cpu_features = 2, "avx2");
    assert_refused(saved.shape->cpus = 2, "2 CPUs and 512M");
    assert_refused(saved.shape->memory_bytes *= 2, "1G");
    assert_refused(saved.shape->disk_bytes *= 2, "smaller than the snapshot's 2G");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_upgrades_keep_snapshots),
        cmocka_unit_test(test_each_difference_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
