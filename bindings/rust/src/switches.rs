//! Switches CPU sampling and the heap on and off, for every thread. The library's calls here take only numbers.

use crate::error::{check, EINVAL};
use crate::library::{present, require};
use crate::Result;

/// How allocations are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Heap {
    /// Every allocation is counted.
    Exact,
    /// One is sampled for each so many bytes allocated. 0 is the default, 512 KiB.
    Sampled(usize),
}

/// Samples each thread's CPU time at this rate. 0 is the default, 250 Hz.
pub fn start_cpu(hz: u32) -> Result<()> {
    check(unsafe { require()?.cpu_start(hz) }, "sample the CPU", &[(EINVAL, "ask for at most 10,000 Hz")]).map(drop)
}

/// Stops sampling. What has been counted stays.
pub fn stop_cpu() -> Result<()> {
    check(unsafe { require()?.cpu_stop() }, "stop sampling the CPU", &[]).map(drop)
}

/// Returns the rate of sampling, if it is on.
pub fn cpu_rate() -> Option<u32> {
    Some(unsafe { present()?.cpu_rate() }).filter(|&hz| hz != 0)
}

/// Counts allocations from now on.
pub fn start_heap(mode: Heap) -> Result<()> {
    let mean_bytes = match mode {
        Heap::Exact => 1,
        Heap::Sampled(bytes) => bytes,
    };
    let causes = [(EINVAL, "ask for at most 1 TiB between samples")];
    check(unsafe { require()?.heap_start(mean_bytes) }, "count allocations", &causes).map(drop)
}

/// Stops counting allocations. Blocks that were counted are followed until they are freed.
pub fn stop_heap() -> Result<()> {
    check(unsafe { require()?.heap_stop() }, "stop counting allocations", &[]).map(drop)
}

/// Returns how allocations are counted, if they are.
pub fn heap_mode() -> Option<Heap> {
    match unsafe { present()?.heap_interval() } {
        0 => None,
        1 => Some(Heap::Exact),
        bytes => Some(Heap::Sampled(bytes)),
    }
}

/// Switches the leak scan at exit on or off. On also makes the heap exact.
pub fn set_leaks_at_exit(enabled: bool) -> Result<()> {
    check(unsafe { require()?.leaks_at_exit(enabled.into()) }, "switch the leak scan", &[]).map(drop)
}

/// Forgets all counts and blocks, and goes on with the same switches.
pub fn reset() -> Result<()> {
    check(unsafe { require()?.reset() }, "reset", &[]).map(drop)
}
