//! What was loaded last, kept for the other rows that are read from it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cfk_core::Result;

/// Loads a value once, whichever threads ask for it, and drops those that were used longest ago.
#[derive(Debug)]
pub struct Cache<K, V> {
    /// The most recently used is first.
    entries: Mutex<VecDeque<Entry<K, V>>>,
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self { entries: Mutex::default() }
    }
}

#[derive(Debug)]
struct Entry<K, V> {
    key: K,
    slot: Arc<Mutex<Option<Arc<V>>>>,
    weight: usize,
}

impl<K: PartialEq, V> Cache<K, V> {
    /// Entries are searched one by one.
    const MOST_ENTRIES: usize = 256;

    /// Keeps values up to a total weight of `capacity`, and the latest whatever it weighs.
    ///
    /// `load` gives the value and its weight. Other threads wait for it, so it must not use rayon,
    /// whose waiting threads take up tasks that may ask for the same value.
    pub fn get(
        &self,
        key: K,
        capacity: usize,
        load: impl FnOnce() -> Result<(V, usize)>,
    ) -> Result<Arc<V>> {
        let slot = self.slot(key);
        let mut held = lock(&slot);
        if let Some(value) = &*held {
            return Ok(value.clone());
        }
        let (value, weight) = load()?;
        let mut total = 0;
        lock(&self.entries).retain_mut(|entry| {
            let is_new = Arc::ptr_eq(&entry.slot, &slot);
            if is_new {
                entry.weight = weight;
            }
            total += entry.weight;
            is_new || entry.weight == 0 || total <= capacity
        });
        Ok(held.insert(Arc::new(value)).clone())
    }

    fn slot(&self, key: K) -> Arc<Mutex<Option<Arc<V>>>> {
        let mut entries = lock(&self.entries);
        let known = entries.iter().position(|entry| entry.key == key);
        let entry = known.and_then(|at| entries.remove(at));
        entries.truncate(Self::MOST_ENTRIES - 1);
        entries.push_front(entry.unwrap_or_else(|| Entry { key, slot: Arc::default(), weight: 0 }));
        entries[0].slot.clone()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use rayon::prelude::*;

    use super::*;

    fn loads(capacity: usize, ask: impl Fn(&(dyn Fn(usize) + Sync))) -> usize {
        let (cache, count) = (Cache::default(), AtomicUsize::new(0));
        ask(&|key| {
            let load = || Ok(((key, count.fetch_add(1, Relaxed)), 1));
            assert_eq!(cache.get(key, capacity, load).unwrap().0, key);
        });
        count.into_inner()
    }

    #[test]
    fn threads_share_one_load() {
        assert_eq!(loads(3, |get| (0..300).into_par_iter().for_each(|row| get(row % 3))), 3);
    }

    #[test]
    fn what_was_used_longest_ago_makes_room() {
        assert_eq!(loads(2, |get| [0, 1, 0, 2, 0, 1].into_iter().for_each(get)), 4);
        assert_eq!(loads(0, |get| [0, 0, 1, 1, 0].into_iter().for_each(get)), 3);
    }
}
