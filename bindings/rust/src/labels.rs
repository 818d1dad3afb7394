//! Labels for a scope, and for a future.

use crate::library::present;
use std::future::Future;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll};

/// A set of labels. It is a number that any thread can use, and the default is the empty set.
///
/// ```
/// let labels = sonde::Labels::current();
/// std::thread::spawn(move || {
///     let _guard = labels.enter();
/// });
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(u32);

impl Labels {
    /// Returns the calling thread's labels.
    #[inline]
    pub fn current() -> Self {
        // SAFETY: the call has no conditions.
        Self(present().map_or(0, |library| unsafe { library.labels_save() }))
    }

    /// Returns these labels with one more, or with a new value for the key. An empty value removes the key.
    #[must_use]
    pub fn with(self, key: &str, value: &str) -> Self {
        let _guard = self.enter();
        set(key, value);
        Self::current()
    }

    /// Gives the calling thread these labels, in place of its own, until the guard is dropped.
    #[inline]
    pub fn enter(self) -> LabelGuard {
        let guard = LabelGuard::new();
        self.restore();
        guard
    }

    #[inline]
    fn restore(self) {
        if let Some(library) = present() {
            // SAFETY: the library checks the number.
            unsafe { library.labels_restore(self.0) };
        }
    }
}

/// The library reports a key that it refuses in the recording, so the program need not hear of it.
#[inline]
fn set(key: &str, value: &str) {
    if let Some(library) = present() {
        // SAFETY: both texts are valid for their lengths, and are copied.
        unsafe { library.label_set_bytes(key.as_ptr(), key.len(), value.as_ptr(), value.len()) };
    }
}

/// Gives the thread its earlier labels back when it is dropped, so drop guards in the reverse order of their making.
///
/// Do not hold one across an `await`, where other tasks run on the thread: use [`FutureExt::with_label`]. It is not
/// `Send`, so a future that holds one cannot be spawned:
///
/// ```compile_fail
/// fn spawn(_: impl std::future::Future + Send) {}
/// spawn(async {
///     let _guard = sonde::label("route", "/a");
///     async {}.await;
/// });
/// ```
#[derive(Debug)]
#[must_use = "the labels end when the guard is dropped"]
pub struct LabelGuard {
    earlier: Labels,
    not_send: PhantomData<*const ()>,
}

impl LabelGuard {
    #[inline]
    fn new() -> Self {
        Self { earlier: Labels::current(), not_send: PhantomData }
    }
}

impl Drop for LabelGuard {
    #[inline]
    fn drop(&mut self) {
        self.earlier.restore();
    }
}

/// Labels the calling thread's CPU time, allocations and waits until the guard is dropped.
///
/// A key has 1 to 63 bytes and no `=`. A process can have 12 keys and 1,000 values of each; later values count as
/// `[other]`. Nothing happens unless the library is in the process: see [`load`](crate::load).
#[inline]
pub fn label(key: &str, value: &str) -> LabelGuard {
    let guard = LabelGuard::new();
    set(key, value);
    guard
}

/// A future that has its labels whenever it is polled, on whichever thread.
#[derive(Debug)]
#[must_use = "futures do nothing unless they are polled"]
pub struct Labelled<F> {
    future: ManuallyDrop<F>,
    labels: Labels,
}

impl<F: Future> Future for Labelled<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: the inner future is never moved out, and Labelled is Unpin only if that future is.
        let Self { future, labels } = unsafe { self.get_unchecked_mut() };
        let _guard = labels.enter();
        let outcome = unsafe { Pin::new_unchecked(&mut **future) }.poll(context);
        // A guard inside the future may be held across an await.
        *labels = Labels::current();
        outcome
    }
}

/// A future that is cancelled may hold a guard, which must not leave its labels on the thread.
impl<F> Drop for Labelled<F> {
    fn drop(&mut self) {
        let _guard = self.labels.enter();
        // SAFETY: the future is dropped once, and in place.
        unsafe { ManuallyDrop::drop(&mut self.future) };
    }
}

/// Gives labels to any future. A task that it spawns has none, unless that is wrapped too.
///
/// ```
/// use sonde::FutureExt;
///
/// let request = async { /* ... */ }.with_label("route", "/search").with_label("tenant", "acme");
/// ```
pub trait FutureExt: Future + Sized {
    /// Gives the future the calling thread's present labels, and this one.
    fn with_label(self, key: &str, value: &str) -> Labelled<Self> {
        self.with_labels(Labels::current().with(key, value))
    }

    /// Gives the future the calling thread's present labels: for a task that is spawned on behalf of another.
    fn with_current_labels(self) -> Labelled<Self> {
        self.with_labels(Labels::current())
    }

    /// Gives the future exactly these labels.
    fn with_labels(self, labels: Labels) -> Labelled<Self> {
        Labelled { future: ManuallyDrop::new(self), labels }
    }
}

impl<F: Future> FutureExt for F {}

impl<F> Labelled<F> {
    /// Adds a label. This is chosen over the trait's method, whose outer set the inner one would replace.
    pub fn with_label(mut self, key: &str, value: &str) -> Self {
        self.labels = self.labels.with(key, value);
        self
    }
}
