//! `Gc`.

use super::allocate::allocate_object;
use super::barrier::Reference;
use super::code_address::CodeAddress;
use super::destructors::Destructor;
use super::handle::Handle;
use super::heap::arena::{Kind, SPAN_SIZE};
use super::heap::class::{self, ObjectClass};
use super::slice::SliceHeader;
use super::trace::{Dispatch, NoGc, Trace, TraceFields, Tracer, marker, walker};
use alloc::vec::Vec;
use core::alloc::Layout;
use core::cmp::Ordering;
use core::fmt;
use core::hash::{Hash, Hasher};
use core::marker::PhantomData;
use core::ops::Deref;
use core::ptr::with_exposed_provenance_mut;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Release;

/// A pointer to a value that lives for as long as it can be reached, and never moves.
///
/// It is one word, for slices and strings too. Like `Arc`, it is cloned rather than copied, and it
/// compares and prints as its value does. The value must implement [`Trace`]. A `Gc` in it can
/// change only through a [`GcCell`](super::GcCell) or a [`GcMutex`](super::GcMutex).
///
/// Destructors run one at a time, in no order, on a goroutine of their own.
#[repr(transparent)]
pub struct Gc<T: ?Sized> {
    handle: Handle,
    value: PhantomData<*const T>,
}

// SAFETY: as for `Arc`, it shares the value, and another goroutine drops that. The handle's cell is
// written only by `Gc::new`, before the value that holds it is shared.
unsafe impl<T: ?Sized + Send + Sync> Send for Gc<T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized + Send + Sync> Sync for Gc<T> {}

impl<T: ?Sized> !NoGc for Gc<T> {}
impl<T: ?Sized> Trace for Gc<T> {}

// SAFETY: the handle's object never changes, and dropping an edge does nothing.
unsafe impl<T: ?Sized> TraceFields for Gc<T> {
    const NEEDS_DROP: bool = false;

    #[inline(always)]
    fn trace_fields(&self, tracer: &mut impl Tracer) {
        tracer.visit_handle::<T>(&self.handle);
    }
}

impl<T: ?Sized> Gc<T> {
    /// Whether both point at the same object.
    #[inline]
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        this.handle.get_object() == other.handle.get_object()
    }

    /// A root for an uninitialized object of `layout` that is made of `Item`s, and its class.
    #[inline(always)]
    fn allocate<Item>(layout: Layout) -> (Self, ObjectClass) {
        const {
            assert!(
                align_of::<Item>() <= SPAN_SIZE,
                "a collected object can be aligned to 64 KiB at most"
            )
        };
        let class = marker::get_object_class::<Item>(layout);
        (Self { handle: allocate_object(class), value: PhantomData }, class)
    }

    /// Has the collector trace the object, and drop it when it dies.
    ///
    /// # Safety
    /// `self` and `class` came from [`Self::allocate`]. The object now holds a `T`, which
    /// `destructor` drops.
    #[inline(always)]
    unsafe fn publish(&self, class: ObjectClass, destructor: Destructor) {
        // SAFETY: the caller's promise. The class has room for the trailer.
        unsafe {
            if class.kind == Kind::Finalized {
                let trailer = class::get_trailer(self.handle.get_object().start(), class.size);
                trailer.write(Some(CodeAddress::new(destructor as *const ())));
            }
            // A marker that has already found the object skipped its contents. That is safe: they
            // were roots when marking began, and releasing a root shades its object.
            if <T as Dispatch>::HAS_EDGES {
                self.handle.set_scanner(marker::get_scanner::<T>());
            }
        }
    }

    #[inline(always)]
    fn get_reference(&self) -> Reference {
        Reference { object: self.handle.get_object(), scanner: marker::get_scanner::<T>() }
    }

    #[inline(always)]
    fn get_pointer<U>(&self) -> *mut U {
        with_exposed_provenance_mut(self.handle.get_object().start())
    }
}

impl<T: Trace + Send + 'static> Gc<T> {
    /// Moves `value` to the collected heap.
    ///
    /// It may start a collection or help one along, and so block, except inside
    /// `no_preempt` and `stop_the_world`.
    #[inline]
    pub fn new(value: T) -> Self {
        let (this, class) = Self::allocate::<T>(Layout::new::<T>());
        // SAFETY: the object has room for a `T`, and only this call and markers can reach it.
        unsafe {
            this.get_pointer::<T>().write(value);
            this.publish(class, |address| {
                with_exposed_provenance_mut::<T>(address).drop_in_place()
            });
            walker::adopt_value::<T>(&this, this.get_reference());
        }
        this
    }
}

impl<T: Trace + Send + 'static> Gc<[T]> {
    /// A slice of `len` items, each made by `item` from its index.
    ///
    /// ```
    /// use gokern::gc::{Gc, GcCell, Trace};
    ///
    /// #[derive(Trace)]
    /// struct Vertex {
    ///     edges: Gc<[GcCell<Option<Gc<Vertex>>>]>,
    /// }
    ///
    /// let vertex = Gc::new(Vertex { edges: Gc::from_fn(3, |_| GcCell::new(None)) });
    /// vertex.edges[2].set(Some(vertex.clone()));
    /// ```
    ///
    /// # Panics
    /// If it would take more than `isize::MAX` bytes.
    pub fn from_fn(len: usize, mut item: impl FnMut(usize) -> T) -> Self {
        let layout =
            Layout::array::<T>(len).and_then(|items| Layout::new::<SliceHeader<T>>().extend(items));
        let (this, class) = Self::allocate::<T>(layout.expect("capacity overflow").0);
        let header = this.get_pointer::<SliceHeader<T>>();
        // SAFETY: the object has room for `len` items, and only this call and markers can reach it.
        // The length follows the items, so the slice is valid if `item` panics or collects.
        unsafe {
            (&raw mut (*header).len).write(AtomicUsize::new(0));
            this.publish(class, |address| {
                SliceHeader::<T>::get_items(with_exposed_provenance_mut(address)).drop_in_place()
            });
            let items = SliceHeader::get_items(header).cast::<T>();
            for index in 0..len {
                items.add(index).write(item(index));
                if <T as Dispatch>::HAS_EDGES || <T as Dispatch>::NEEDS_DROP {
                    (*header).len.store(index + 1, Release);
                    walker::adopt_value(&*items.add(index), this.get_reference());
                }
            }
            (*header).len.store(len, Release);
        }
        this
    }
}

impl<T> Deref for Gc<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: `self` keeps the object reachable for as long as it is borrowed.
        unsafe { &*self.get_pointer() }
    }
}

impl<T> Deref for Gc<[T]> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: as for a single value; `from_fn` made the object, and has returned.
        unsafe { &*SliceHeader::get_final_items(self.get_pointer()) }
    }
}

impl Deref for Gc<str> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        // SAFETY: it is a `Gc<[u8]>` that was copied from a `str`.
        unsafe { str::from_utf8_unchecked(&*SliceHeader::get_final_items(self.get_pointer())) }
    }
}

impl<T: Trace + Send + 'static> From<Vec<T>> for Gc<[T]> {
    fn from(items: Vec<T>) -> Self {
        let mut items = items.into_iter();
        Self::from_fn(items.len(), |_| items.next().expect("a Vec knows its length"))
    }
}

impl<T: Trace + Send + 'static, const N: usize> From<[T; N]> for Gc<[T]> {
    fn from(items: [T; N]) -> Self {
        let mut items = items.into_iter();
        Self::from_fn(N, |_| items.next().expect("an array knows its length"))
    }
}

impl<T: Trace + Send + Clone + 'static> From<&[T]> for Gc<[T]> {
    fn from(items: &[T]) -> Self {
        Self::from_fn(items.len(), |index| items[index].clone())
    }
}

impl<T: Trace + Send + 'static> FromIterator<T> for Gc<[T]> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl From<&str> for Gc<str> {
    fn from(text: &str) -> Self {
        Self { handle: Gc::<[u8]>::from(text.as_bytes()).handle, value: PhantomData }
    }
}

impl<T: Trace + Send + Default + 'static> Default for Gc<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

/// The clone is a root, whatever the original is.
impl<T: ?Sized> Clone for Gc<T> {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: `self` keeps the object reachable, and it holds a `T`.
        Self { handle: unsafe { Handle::new(self.get_reference()) }, value: PhantomData }
    }
}

impl<T: ?Sized> fmt::Pointer for Gc<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get_pointer::<u8>().fmt(f)
    }
}

/// Implements the traits that look through the pointer, for each of its three forms.
macro_rules! forward_to_value {
    ($([$($item:ident)?] $value:ty),*) => {$(
        impl$(<$item: fmt::Debug>)? fmt::Debug for Gc<$value> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }

        impl$(<$item: PartialEq>)? PartialEq for Gc<$value> {
            fn eq(&self, other: &Self) -> bool {
                **self == **other
            }
        }

        impl$(<$item: Eq>)? Eq for Gc<$value> {}

        #[allow(clippy::non_canonical_partial_ord_impl, reason = "only `str` is always `Ord`")]
        impl$(<$item: PartialOrd>)? PartialOrd for Gc<$value> {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                (**self).partial_cmp(&**other)
            }
        }

        impl$(<$item: Ord>)? Ord for Gc<$value> {
            fn cmp(&self, other: &Self) -> Ordering {
                (**self).cmp(&**other)
            }
        }

        impl$(<$item: Hash>)? Hash for Gc<$value> {
            fn hash<H: Hasher>(&self, state: &mut H) {
                (**self).hash(state);
            }
        }

        impl$(<$item>)? AsRef<$value> for Gc<$value> {
            fn as_ref(&self) -> &$value {
                self
            }
        }
    )*};
}

forward_to_value!([T] T, [T] [T], [] str);

impl<T: fmt::Display> fmt::Display for Gc<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl fmt::Display for Gc<str> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
