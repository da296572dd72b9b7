//! A family's list of layouts, from which its enum, its dispatch and its table of formats follow.

/// The type in which a variant holds its layout.
macro_rules! held {
    ($layout:ty) => { $layout };
    ($layout:ty, $pointer:ident) => { $pointer<$layout> };
}
pub(crate) use held;

/// Defines the struct `$family`, which holds any one of the listed layouts, and the macro
/// `on_layout!`, which runs an expression on that layout. A batch thus matches once, and not once
/// for each item.
///
/// Each layout has a constant `FORMATS`. List a large one with `Box`, so that it does not make
/// every value of the family larger. The first token must be `$`, which the inner macro needs.
macro_rules! layouts {
    ($d:tt $family:ident { $($variant:ident($layout:ty $(, $pointer:ident)?),)* }) => {
        #[derive(Clone)]
        pub struct $family(Variant);

        #[derive(Clone)]
        enum Variant {
            $($variant($crate::storage::held!($layout $(, $pointer)?)),)*
        }

        $(impl From<$layout> for $family {
            fn from(layout: $layout) -> Self {
                Self(Variant::$variant(layout.into()))
            }
        })*

        const FORMATS: &[&[$crate::storage::Format<$family>]] = &[$(<$layout>::FORMATS),*];

        macro_rules! on_layout {
            ($d value:expr, $d name:pat => $d body:expr) => {
                match $d value {
                    $(Variant::$variant($d name) => $d body,)*
                }
            };
        }

        impl $crate::base::heap::HeapBlocks for $family {
            #[inline(always)]
            fn measure(&self, meter: &mut impl $crate::base::heap::Meter) {
                on_layout!(&self.0, layout => layout.measure(meter));
            }

            fn defragment(&mut self, mover: &mut impl $crate::base::heap::Defragmenter) {
                on_layout!(&mut self.0, layout => layout.defragment(mover));
            }
        }
    };
}
pub(crate) use layouts;
