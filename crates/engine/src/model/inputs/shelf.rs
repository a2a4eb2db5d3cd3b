//! Keeps what one run has prepared from the data, so that the next does not prepare it again.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;

/// It serves runs on one data set. Each item has a *label*, which holds all else that the item
/// follows from. Nothing is changed once it is on the shelf. The default keeps nothing.
#[derive(Clone, Default)]
pub struct Shelf(Option<Arc<Mutex<Vec<Item>>>>);

struct Item {
    label: Box<dyn Any + Send + Sync>,
    value: Arc<dyn Any + Send + Sync>,
}

impl Shelf {
    pub const NONE: &Shelf = &Shelf(None);

    pub fn empty() -> Self {
        Shelf(Some(Arc::default()))
    }

    fn items(&self) -> Option<MutexGuard<'_, Vec<Item>>> {
        self.0.as_ref().map(|items| items.lock().expect("no panic has held the lock"))
    }

    fn find<T: Any + Send + Sync, L: Any + PartialEq>(&self, label: &L) -> Option<Arc<T>> {
        let items = self.items()?;
        let mut labelled = items.iter().filter(|item| item.label.downcast_ref() == Some(label));
        labelled.find_map(|item| item.value.clone().downcast().ok())
    }

    /// The item of this label and type, or else a new one that is not on the shelf yet.
    pub fn take_or_begin<T: Any + Send + Sync>(
        &self,
        label: impl Any + PartialEq + Send + Sync,
        begin: impl FnOnce() -> Result<T>,
    ) -> Result<Shelved<T>> {
        Ok(match self.find(&label) {
            Some(value) => Shelved { value, unfinished: None },
            None => Shelved {
                value: Arc::new(begin()?),
                unfinished: Some((self.clone(), Box::new(label))),
            },
        })
    }

    /// For an item that is made in one go.
    pub fn take_or_make<T: Any + Clone + Send + Sync>(
        &self,
        label: impl Any + PartialEq + Send + Sync,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mut item = self.take_or_begin(label, make)?;
        item.finish(|_| Ok(()))?;
        Ok(Arc::unwrap_or_clone(item.value))
    }

    /// Frees what no run holds any more, and says whether there was anything on the shelf.
    pub fn clear(&self) -> bool {
        self.items().is_some_and(|mut items| !std::mem::take(&mut *items).is_empty())
    }
}

/// An item that is allocated first and filled later, since sizing a run leaves the filling out.
pub struct Shelved<T> {
    value: Arc<T>,
    /// Where it goes once it is filled, and its label.
    unfinished: Option<(Shelf, Box<dyn Any + Send + Sync>)>,
}

impl<T: Any + Send + Sync> Shelved<T> {
    /// Fills it and puts it on the shelf, unless it came from there.
    pub fn finish(&mut self, fill: impl FnOnce(&mut T) -> Result<()>) -> Result<()> {
        let Some((shelf, label)) = self.unfinished.take() else { return Ok(()) };
        fill(Arc::get_mut(&mut self.value).expect("an unfinished item has one owner"))?;
        if let Some(mut items) = shelf.items() {
            items.push(Item { label, value: self.value.clone() });
        }
        Ok(())
    }
}

impl<T> std::ops::Deref for Shelved<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
