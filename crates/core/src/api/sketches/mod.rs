//! Top-K, count-min and t-digest.

/// The public type of one family, with the methods that all three have.
macro_rules! sketch {
    ($(#[$doc:meta])* $name:ident($inner:ty), $family:expr) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name(pub(super) super::Timed<$inner>);

        impl $name {
            /// An empty sketch of the same sizes, in which events expire. An event counts for at
            /// least `window`, rounded up to whole seconds, and for at most one slice longer.
            ///
            /// The window has 1 to 60 `slices`, and 4 is usual. Memory grows with `slices` + 1.
            pub fn with_window(self, window: std::time::Duration, slices: u8) -> Result<Self> {
                let seconds = window.as_nanos().div_ceil(1_000_000_000).try_into().unwrap_or(u64::MAX);
                let sketch = self.empty_like($crate::base::window::Window::new(seconds, slices.into())?)?;
                Ok(Self(super::Timed { sketch, ..self.0 }))
            }

            /// Makes all later calls use this time in place of the system's clock. It matters only
            /// with a window. A time before the latest add counts as the time of that add.
            pub fn set_time(&mut self, time: std::time::SystemTime) {
                self.0.time = Some(time);
            }

            /// Empties it.
            pub fn clear(&mut self) {
                $crate::base::window::Timed::reset(&mut self.0.sketch);
            }

            /// Its window, total, size and error.
            pub fn stats(&self) -> $crate::base::stats::SketchStats {
                $crate::base::window::Sketch::stats(&self.0.sketch, self.0.now_ms())
            }

            /// Writes a sketch file.
            pub fn write_to(&self, writer: impl std::io::Write) -> std::io::Result<()> {
                $crate::storage::file::write($family.file_code(), &self.0.sketch, writer)
            }

            /// Reads a sketch file. One that is cut short, corrupt or of another kind gives
            /// [`std::io::ErrorKind::InvalidData`].
            pub fn read_from(reader: impl std::io::Read) -> std::io::Result<Self> {
                $family.expect(reader)?.payload_value().map(super::Timed::new).map(Self)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

mod any;
mod cms;
mod tdigest;
mod topk;

use std::time::SystemTime;

use crate::base::window;
pub use any::Sketch;
pub use cms::CountMinSketch;
pub use tdigest::TDigest;
pub use topk::TopK;

/// A sketch, and the time that it was told to go by.
#[derive(Clone)]
struct Timed<S> {
    sketch: S,
    time: Option<SystemTime>,
}

impl<S: window::Sketch> Timed<S> {
    fn new(sketch: S) -> Self {
        Self { sketch, time: None }
    }

    /// Only a sketch with a window reads the clock.
    #[inline]
    fn now_ms(&self) -> u64 {
        self.sketch.clock().map_or(0, |_| self.wall_ms())
    }

    fn wall_ms(&self) -> u64 {
        let time = self.time.unwrap_or_else(SystemTime::now);
        time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64
    }

    /// The sketch, with the present slice open.
    #[inline]
    fn for_adding(&mut self) -> &mut S {
        self.sketch.advance(self.now_ms());
        &mut self.sketch
    }
}
