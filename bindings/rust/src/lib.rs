//! CPU and heap profiling with Sonde, on Linux.
//!
//! This crate is a thin layer over `libsonde`, which it finds at run time. So a program builds and runs where Sonde is
//! not installed: [`label`], [`phase`] and [`Alloc`] then do nothing, and the other calls return an [`Error`].
//!
//! ```
//! let _guard = sonde::label("route", "/search");
//! let (words, counts) = sonde::count_allocations(|| String::from("three short words"));
//! assert_eq!((counts.allocs, counts.allocated), (1, words.len() as u64));
//! ```
//!
//! Run the program with `cargo sonde run`, or let it record itself with [`profiler!`].

#![warn(missing_docs)]
// The clippy of Rust 1.63 mistakes a thread-local with a const initializer for a constant.
#![allow(clippy::declare_interior_mutable_const)]

mod allocator;
mod callbacks;
mod counts;
mod dumps;
mod error;
mod labels;
mod library;
mod phases;
#[cfg(feature = "profiler")]
mod profiler;
mod snapshot;
mod switches;

pub use allocator::Alloc;
pub use callbacks::{on_allocations, Event, Subscription};
pub use counts::{count_allocations, try_count_allocations, Counts};
pub use dumps::{check_leaks, dump, dump_to_vec, Leaks};
pub use error::{Error, Result};
pub use labels::{label, FutureExt, LabelGuard, Labelled, Labels};
pub use library::load;
pub use phases::{phase, phase_limit, Phase};
#[cfg(feature = "profiler")]
#[doc(hidden)]
pub use profiler::start_profiler;
pub use snapshot::Snapshot;
pub use switches::{cpu_rate, heap_mode, reset, set_leaks_at_exit, start_cpu, start_heap, stop_cpu, stop_heap, Heap};

/// Records CPU time and every allocation, from here until the process ends, however it ends.
///
/// `profiler!()` writes `NAME.PID.sonde` in the current folder, and `profiler!(path)` names the file. Put it first in
/// `main`. Under `cargo sonde` or `sonde run` it leaves the recording to them. If Sonde is not installed, it says so on
/// stderr and the program runs on. Without this crate's feature `profiler`, it compiles to nothing.
///
/// ```no_run
/// sonde::profiler!();
/// ```
#[cfg(feature = "profiler")]
#[macro_export]
macro_rules! profiler {
    () => {
        $crate::start_profiler(::core::option::Option::None)
    };
    ($path:expr $(,)?) => {
        $crate::start_profiler(::core::option::Option::Some(::core::convert::AsRef::as_ref(&$path)))
    };
}

/// Does nothing, since this crate's feature `profiler` is off.
#[cfg(not(feature = "profiler"))]
#[macro_export]
macro_rules! profiler {
    ($($path:expr $(,)?)?) => {{
        // The path counts as used, but is not evaluated.
        $(let _ = || { let _ = &$path; };)?
    }};
}
