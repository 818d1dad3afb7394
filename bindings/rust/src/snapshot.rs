//! The process's counters and memory ledger at one moment.

use crate::error::check;
use crate::library::{present, require};
use crate::Result;
use std::fmt::Write;
use std::mem;

const QUICK: u32 = 1;
const UNKNOWN: i64 = -1;

/// One member, with the name of its Prometheus series if it has one to itself.
struct Figure {
    name: &'static str,
    help: &'static str,
    series: &'static [&'static str],
    value: Option<i64>,
}

/// Takes the members of struct sonde_snapshot, in their order.
macro_rules! snapshot {
    ($($name:ident: $help:literal $(=> $series:literal)?;)*) => {
        /// The counters since the process began or was reset, and the ledger that `sonde memory` shows. A figure is
        /// `None` where it is not known.
        #[derive(Clone, Debug)]
        #[repr(C)]
        pub struct Snapshot {
            size: usize,
            $($name: i64,)*
        }

        impl Snapshot {
            const BLANK: Self = Self { size: mem::size_of::<Self>(), $($name: UNKNOWN,)* };

            $(
                #[doc = $help]
                pub fn $name(&self) -> Option<i64> {
                    Some(self.$name).filter(|&value| value != UNKNOWN)
                }
            )*

            fn figures(&self) -> Vec<Figure> {
                vec![$(Figure { name: stringify!($name), help: $help, series: &[$($series)?], value: self.$name() },)*]
            }
        }
    };
}

snapshot! {
    elapsed_ns: "Nanoseconds since the process began, or was reset.";
    cpu_hz: "The rate of CPU sampling now; 0 is off.";
    cpu_samples: "The number of CPU samples." => "sonde_cpu_samples_total";
    cpu_ns: "The CPU time that was sampled, in nanoseconds.";
    heap_interval: "Mean bytes between heap samples now; 1 is exact and 0 is off." => "sonde_heap_sample_interval_bytes";
    allocs: "Blocks allocated; exact even when sampling." => "sonde_heap_allocations_total";
    allocated: "Bytes requested; exact even when sampling." => "sonde_heap_allocated_bytes_total";
    frees: "Blocks freed; exact even when sampling." => "sonde_heap_frees_total";
    live: "Bytes not yet freed." => "sonde_heap_live_bytes";
    live_blocks: "Blocks not yet freed." => "sonde_heap_live_blocks";
    peak: "The highest live bytes so far." => "sonde_heap_peak_bytes";
    is_estimate: "1 if the live bytes, live blocks and peak rest on samples." => "sonde_heap_is_estimate";
    mapped: "Bytes in the program's own anonymous mappings." => "sonde_memory_mapped_bytes";
    rss: "Resident bytes." => "sonde_memory_resident_bytes";
    highest_rss: "The highest resident bytes so far." => "sonde_memory_resident_peak_bytes";
    swap: "Bytes that are swapped out." => "sonde_memory_swap_bytes";
    rss_live_heap: "Resident bytes in live blocks.";
    rss_allocator_overhead: "Resident bytes of the allocator's headers and rounding.";
    rss_allocator_free: "Resident bytes that the allocator holds free.";
    rss_heap_unsplit: "Resident bytes of the heap, where those three cannot be told apart.";
    rss_mappings: "Resident bytes of the program's own mappings.";
    rss_stacks: "Resident bytes of stacks.";
    rss_static_data: "Resident bytes of static data.";
    rss_files: "Resident bytes of code and mapped files.";
    rss_shared: "Resident bytes of shared memory.";
    rss_sonde: "Resident bytes that Sonde itself uses.";
    rss_unexplained: "The rest of the resident bytes.";
    cgroup_usage: "Bytes charged to the process's cgroup." => "sonde_cgroup_usage_bytes";
    cgroup_working_set: "The cgroup's usage less inactive files." => "sonde_cgroup_working_set_bytes";
    cgroup_limit: "The cgroup's memory limit." => "sonde_cgroup_limit_bytes";
}

impl Snapshot {
    fn take_with(flags: u32) -> Result<Self> {
        let mut snapshot = Self::BLANK;
        // SAFETY: the struct has the library's layout, and gives its own size.
        check(unsafe { require()?.snapshot_take(&mut snapshot, flags) }, "take a snapshot", &[])?;
        Ok(snapshot)
    }

    /// Reads the counters and the ledger. The ledger comes from the `sonde` command, and takes some milliseconds.
    pub fn take() -> Result<Self> {
        Self::take_with(0)
    }

    /// Reads the counters alone, without leaving the process.
    pub fn take_quick() -> Result<Self> {
        Self::take_with(QUICK)
    }

    /// Returns one JSON object, with the names of the methods as its keys.
    pub fn to_json(&self) -> String {
        let library = present().expect("the library made this snapshot");
        // SAFETY: the library writes no more than the size that it is given, and returns the whole length.
        let write = |text: &mut [u8]| unsafe { library.snapshot_json(self, text.as_mut_ptr(), text.len()) } as usize;
        let mut text = vec![0; write(&mut []) + 1];
        let length = write(&mut text);
        String::from_utf8_lossy(&text[..length]).into_owned()
    }

    /// Returns the known figures in Prometheus's text format, under the names that `sonde serve` uses.
    pub fn to_prometheus(&self) -> String {
        const LEDGER: &str = "sonde_memory_ledger_bytes";
        let mut text = String::new();
        let mut last = "";
        for figure in self.figures() {
            let (series, help, labels) = match (figure.series, figure.name.strip_prefix("rss_")) {
                ([series], _) => (*series, figure.help, String::new()),
                (_, Some(part)) => (LEDGER, "Resident memory, in parts that add up.", format!("{{part=\"{part}\"}}")),
                _ => continue,
            };
            if let Some(value) = figure.value {
                if mem::replace(&mut last, series) != series {
                    let kind = if series.ends_with("_total") { "counter" } else { "gauge" };
                    let _ = writeln!(text, "# HELP {series} {help}\n# TYPE {series} {kind}");
                }
                let _ = writeln!(text, "{series}{labels} {value}");
            }
        }
        text
    }
}
