//! A context's values: a list that shares its tail with the parent's.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::any::Any;

type Erased = Box<dyn Any + Send + Sync>;

#[derive(Clone, Default)]
pub struct Values(Option<Arc<Entry>>);

struct Entry {
    key: Erased,
    value: Erased,
    rest: Values,
}

impl Values {
    pub fn with(&self, key: Erased, value: Erased) -> Self {
        Self(Some(Arc::new(Entry { key, value, rest: self.clone() })))
    }

    pub fn find<K: Any + PartialEq>(&self, key: &K) -> Option<&(dyn Any + Send + Sync)> {
        let mut entries =
            core::iter::successors(self.0.as_deref(), |entry| entry.rest.0.as_deref());
        entries.find(|entry| entry.key.downcast_ref() == Some(key)).map(|entry| &*entry.value)
    }
}

impl Drop for Entry {
    /// A loop, since a list can be longer than a stack is deep.
    fn drop(&mut self) {
        while let Some(mut entry) = self.rest.0.take().and_then(Arc::into_inner) {
            self.rest.0 = entry.rest.0.take();
        }
    }
}
