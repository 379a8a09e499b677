//! What CPUID says about the processor's clocks.

use raw_cpuid::CpuId;

/// Whether this is a virtual machine, whose counters all follow the host's clock.
pub fn is_virtual() -> bool {
    CpuId::new().get_feature_info().is_some_and(|cpu| cpu.has_hypervisor())
}

/// Whether the TSC keeps its rate when the core changes speed or sleeps.
pub fn has_invariant_tsc() -> bool {
    CpuId::new().get_advanced_power_mgmt_info().is_some_and(|cpu| cpu.has_invariant_tsc())
}

/// Whether the APIC timer runs in sleep states deeper than `hlt`'s.
pub fn has_always_running_timer() -> bool {
    CpuId::new().get_thermal_power_info().is_some_and(|cpu| cpu.has_arat())
}
