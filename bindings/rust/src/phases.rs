//! Phases: named stretches of one thread's work.

use crate::error::{c_string, check, EALREADY, ECANCELED, EEXIST, EINVAL, ENOBUFS, ENODATA, ERANGE};
use crate::library::{present, Library};
use crate::Result;
use std::marker::PhantomData;

/// An open repetition of a phase. Dropping it ends the repetition, which fails if the thread is panicking.
#[derive(Debug)]
#[must_use = "the phase ends when this is dropped"]
pub struct Phase {
    library: Option<Library>,
    not_send: PhantomData<*const ()>,
}

/// Opens a repetition of a phase, such as a benchmark's measured loop, whose costs are kept apart.
///
/// Figures per iteration are divided by `iterations`, which is 0 if it is not known. Phases do not nest. Nothing happens
/// unless the library is in the process.
///
/// ```
/// let phase = sonde::phase("parse", 0, 1000)?;
/// phase.end()?;
/// # sonde::Result::Ok(())
/// ```
pub fn phase(name: &str, repetition: u64, iterations: u64) -> Result<Phase> {
    let library = present();
    if let Some(library) = library {
        let causes = [
            (EINVAL, "give it a name of 1 to 255 bytes, and numbers below 2^63"),
            (EALREADY, "another is open on this thread; end that one first"),
        ];
        let text = c_string(name, "the phase's name")?;
        // SAFETY: the name ends with NUL, and is copied.
        check(unsafe { library.phase_begin(text.as_ptr(), repetition, iterations) }, "begin a phase", &causes)?;
    }
    Ok(Phase { library, not_send: PhantomData })
}

/// Returns `iterations`, or the cap that was given with `--phase-limit` if that is lower.
pub fn phase_limit(iterations: u64) -> u64 {
    // SAFETY: the call has no conditions.
    present().map_or(iterations, |library| unsafe { library.phase_limit(iterations) })
}

// SAFETY, throughout: these calls take numbers, or a text that ends with NUL and is copied.
impl Phase {
    /// Replaces the count of iterations.
    pub fn set_iterations(&self, iterations: u64) -> Result<()> {
        let result = self.library.map_or(0, |library| unsafe { library.phase_set_iterations(iterations) });
        check(result, "set the iterations", &[(EINVAL, "give a number below 2^63")]).map(drop)
    }

    /// Fails the repetition, so that its figures are left out. The first reason is kept.
    pub fn invalidate(&self, reason: &str) {
        if let Some(library) = self.library {
            let mut text = [0_u8; 256];
            text[..255].iter_mut().zip(reason.bytes()).for_each(|(place, byte)| *place = byte);
            unsafe { library.phase_invalidate(text.as_ptr().cast()) };
        }
    }

    /// Ends the repetition, and returns an error if it failed.
    pub fn end(mut self) -> Result<()> {
        let causes = [
            (ECANCELED, "it was invalidated; `sonde calls --repetitions` gives the reason"),
            (EALREADY, "another phase was begun inside it; end one before the next"),
            (EEXIST, "this thread has used its name and number before; number the repetitions"),
            (ENOBUFS, "trace events were dropped; run fewer iterations"),
            (ERANGE, "the clock ran backwards; keep to one CPU with --pin"),
            (ENODATA, "it was traced, but made no traced call; record without --trace"),
        ];
        let result = self.library.take().map_or(0, |library| unsafe { library.phase_end() });
        check(result, "count this repetition", &causes).map(drop)
    }
}

impl Drop for Phase {
    fn drop(&mut self) {
        if let Some(library) = self.library {
            if std::thread::panicking() {
                self.invalidate("the thread panicked");
            }
            unsafe { library.phase_end() };
        }
    }
}
