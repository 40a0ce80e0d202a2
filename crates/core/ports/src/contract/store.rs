//! The contract suite for [`Store`].

use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::join_all;

use crate::{
    Commit, Expect, Key, MAX_RECORD_BYTES, MAX_WRITES, Query, Store, StoreError, Version, Write,
};

pub async fn store(store: &dyn Store) {
    writes_need_their_conditions(store).await;
    failed_commit_changes_nothing(store).await;
    repeated_commit_succeeds_and_changes_nothing(store).await;
    one_of_many_racing_writers_wins(store).await;
    list_pages_in_byte_order_within_a_partition(store).await;
    list_fills_its_page_however_large_the_items(store).await;
    limits_are_enforced(store).await;
    snapshot_has_every_partition(store).await;
}

async fn snapshot_has_every_partition(store: &dyn Store) {
    let keys = ["snapshot-a", "snapshot-b"].map(|partition| Key::new(partition, "it"));
    store.commit(&commit(keys.iter().map(|key| put(key, Expect::Absent, "body")))).await.unwrap();
    let all = store.snapshot().await.unwrap();
    for key in &keys {
        assert_eq!(
            Vec::from_iter(all.iter().filter(|it| it.key == *key)),
            [&store.get(key).await.unwrap().unwrap()]
        );
    }
}

fn commit(writes: impl IntoIterator<Item = Write>) -> Commit {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let id = Version(u128::MAX - u128::from(NEXT.fetch_add(1, Ordering::Relaxed)));
    Commit { id, writes: writes.into_iter().collect() }
}

fn put(key: &Key, expect: Expect, body: &str) -> Write {
    Write { key: key.clone(), expect, body: Some(body.into()) }
}

fn delete(key: &Key, expect: Expect) -> Write {
    Write { key: key.clone(), expect, body: None }
}

async fn body(store: &dyn Store, key: &Key) -> Option<String> {
    store.get(key).await.unwrap().map(|item| item.body)
}

async fn writes_need_their_conditions(store: &dyn Store) {
    let key = Key::new("conditions", "a");
    let conflicts = async |write| {
        assert_eq!(store.commit(&commit([write])).await, Err(StoreError::Conflict));
    };
    conflicts(put(&key, Expect::Version(Version(1)), "x")).await;
    conflicts(delete(&key, Expect::Version(Version(1)))).await;

    let first = commit([put(&key, Expect::Absent, "één")]);
    store.commit(&first).await.unwrap();
    let item = store.get(&key).await.unwrap().unwrap();
    assert_eq!((item.version, item.body.as_str()), (first.id, "één"));
    conflicts(put(&key, Expect::Absent, "x")).await;

    store.commit(&commit([put(&key, Expect::Version(first.id), "two")])).await.unwrap();
    conflicts(put(&key, Expect::Version(first.id), "x")).await;
    conflicts(delete(&key, Expect::Version(first.id))).await;

    for _ in 0..2 {
        store.commit(&commit([delete(&key, Expect::Any)])).await.unwrap();
        assert_eq!(body(store, &key).await, None);
    }
    for text in ["new", "replaced"] {
        store.commit(&commit([put(&key, Expect::Any, text)])).await.unwrap();
        assert_eq!(body(store, &key).await.as_deref(), Some(text));
    }
}

async fn failed_commit_changes_nothing(store: &dyn Store) {
    let (a, b) = (Key::new("atomic-1", "a"), Key::new("atomic-2", "b"));
    let doomed = commit([put(&a, Expect::Absent, "a"), put(&b, Expect::Version(Version(1)), "b")]);
    for _ in 0..2 {
        assert_eq!(store.commit(&doomed).await, Err(StoreError::Conflict));
    }
    assert_eq!(body(store, &a).await, None);
}

async fn repeated_commit_succeeds_and_changes_nothing(store: &dyn Store) {
    let key = Key::new("repeat", "a");
    let first = commit([put(&key, Expect::Absent, "one")]);
    store.commit(&first).await.unwrap();
    store.commit(&first).await.unwrap();

    let removal = commit([delete(&key, Expect::Version(first.id))]);
    store.commit(&removal).await.unwrap();
    store.commit(&removal).await.unwrap();
    store.commit(&first).await.unwrap();
    assert_eq!(body(store, &key).await, None, "a late repeat must not bring the item back");
}

async fn one_of_many_racing_writers_wins(store: &dyn Store) {
    let key = Key::new("race", "a");
    let commits: Vec<_> = (0..16).map(|_| commit([put(&key, Expect::Absent, "x")])).collect();
    let results = join_all(commits.iter().map(|commit| store.commit(commit))).await;
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
    assert_eq!(results.iter().filter(|r| **r == Err(StoreError::Conflict)).count(), 15);
}

async fn list_pages_in_byte_order_within_a_partition(store: &dyn Store) {
    let keys = ["b#2", "a", "b#10", "B", "b%", "b#é", "c"].map(|sort| Key::new("list", sort));
    let neighbour = Key::new("list2", "b#3");
    let writes = keys.iter().chain([&neighbour]).map(|key| put(key, Expect::Absent, "x"));
    store.commit(&commit(writes)).await.unwrap();

    let sorts = async |query: Query| -> Vec<String> {
        store.list(&query).await.unwrap().into_iter().map(|item| item.key.sort).collect()
    };
    let all = || Query::new("list", 100);
    let after = |sort: &str| Some(sort.to_owned());
    assert_eq!(sorts(all()).await, ["B", "a", "b#10", "b#2", "b#é", "b%", "c"]);
    assert_eq!(sorts(Query::new("list", 2).after(after("a"))).await, ["b#10", "b#2"]);
    assert_eq!(sorts(all().prefix("b%")).await, ["b%"]);
    assert_eq!(sorts(all().prefix("b#").after(after("a"))).await, ["b#10", "b#2", "b#é"]);
    assert_eq!(sorts(all().prefix("b#").after(after("b#11"))).await, ["b#2", "b#é"]);
    assert_eq!(sorts(all().prefix("b#").descending()).await, ["b#é", "b#2", "b#10"]);
    assert_eq!(sorts(all().prefix("b%").descending().after(after("c"))).await, ["b%"]);
    assert!(sorts(all().prefix("b#").after(after("b%"))).await.is_empty());
    assert!(sorts(all().prefix("b#").descending().after(after("a"))).await.is_empty());
    assert_eq!(sorts(all().descending().after(after("b#10"))).await, ["a", "B"]);
    assert!(sorts(Query::new("no such partition", 100)).await.is_empty());
}

async fn list_fills_its_page_however_large_the_items(store: &dyn Store) {
    let largest = "x".repeat(MAX_RECORD_BYTES);
    let keys: Vec<_> = (0..MAX_WRITES).map(|n| Key::new("large", format!("{n:02}"))).collect();
    store.commit(&commit(keys.iter().map(|key| put(key, Expect::Absent, &largest)))).await.unwrap();
    assert_eq!(store.list(&Query::new("large", 100)).await.unwrap().len(), MAX_WRITES);
}

async fn limits_are_enforced(store: &dyn Store) {
    let key = Key::new("limits", "a");
    let small = |key: &Key| put(key, Expect::Absent, "x");
    for refused in [
        commit([]),
        commit((0..=MAX_WRITES).map(|n| small(&Key::new("limits", n.to_string())))),
        commit([put(&key, Expect::Absent, &"x".repeat(MAX_RECORD_BYTES + 1))]),
        commit([small(&key), small(&key)]),
        commit([small(&Key::new("limits", ""))]),
    ] {
        assert!(matches!(store.commit(&refused).await, Err(StoreError::Invalid(_))));
    }
    assert_eq!(store.list(&Query::new("limits", 100)).await.unwrap(), []);
}
