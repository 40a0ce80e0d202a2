//! Record storage in DynamoDB.

use std::collections::HashMap;
use tfleet_ports::Unavailable;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::{BuildError, ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{AttributeValue, Delete, Put, TransactWriteItem};
use backon::Retryable;
use tfleet_ports::{Commit, Expect, Item, Key, Query, Store, StoreError, Version, Write};

use crate::contention_pauses;
use crate::errors::unavailable;

// None of these is a reserved word, so expressions can name them as they are.
const PARTITION: &str = "pk";
const SORT: &str = "sk";
const VERSION: &str = "ver";
const BODY: &str = "doc";

const SCANS: usize = 4;

type Attributes = HashMap<String, AttributeValue>;

/// A table with the string keys `pk` and `sk`, and no index or TTL.
pub struct DynamoStore {
    client: Client,
    table: String,
}

fn text(value: impl Into<String>) -> AttributeValue {
    AttributeValue::S(value.into())
}

/// 32 characters, so that it is also valid as a client request token.
fn version_text(version: Version) -> String {
    format!("{:032x}", version.0)
}

fn key_attributes(partition: &str, sort: &str) -> Attributes {
    HashMap::from([(PARTITION.into(), text(partition)), (SORT.into(), text(sort))])
}

fn read_item(mut attributes: Attributes) -> Result<Item, StoreError> {
    let mut take = |name| match attributes.remove(name) {
        Some(AttributeValue::S(value)) => Ok(value),
        _ => Err(StoreError::Invalid(format!(
            "an item without `{name}`, which tfleet did not write"
        ))),
    };
    let key = Key { partition: take(PARTITION)?, sort: take(SORT)? };
    let version = u128::from_str_radix(&take(VERSION)?, 16)
        .map_err(|_| StoreError::Invalid(format!("the damaged version of {key:?}")))?;
    Ok(Item { key, version: Version(version), body: take(BODY)? })
}

impl DynamoStore {
    pub fn new(sdk: &SdkConfig, table: impl Into<String>) -> Self {
        Self { client: Client::new(sdk), table: table.into() }
    }

    async fn scan(&self) -> Result<Vec<Item>, StoreError> {
        let scan = self
            .client
            .scan()
            .table_name(&self.table)
            .consistent_read(true)
            .into_paginator()
            .items()
            .send();
        let all: Vec<_> =
            scan.try_collect().await.map_err(|error| unavailable("scan the table", &error))?;
        all.into_iter().map(read_item).collect()
    }

    fn action(&self, write: &Write, id: Version) -> Result<TransactWriteItem, BuildError> {
        let (condition, values) = match write.expect {
            Expect::Absent => (Some(format!("attribute_not_exists({PARTITION})")), None),
            Expect::Any => (None, None),
            Expect::Version(version) => {
                let values = HashMap::from([(":expected".into(), text(version_text(version)))]);
                (Some(format!("{VERSION} = :expected")), Some(values))
            }
        };
        let mut item = key_attributes(&write.key.partition, &write.key.sort);
        let action = match &write.body {
            Some(body) => {
                item.extend([(VERSION.into(), text(version_text(id))), (BODY.into(), text(body))]);
                let put = Put::builder().table_name(&self.table).set_item(Some(item));
                let put =
                    put.set_condition_expression(condition).set_expression_attribute_values(values);
                TransactWriteItem::builder().put(put.build()?)
            }
            None => {
                let delete = Delete::builder().table_name(&self.table).set_key(Some(item));
                let delete = delete
                    .set_condition_expression(condition)
                    .set_expression_attribute_values(values);
                TransactWriteItem::builder().delete(delete.build()?)
            }
        };
        Ok(action.build())
    }
}

/// Why each action of a canceled transaction failed, or else the error's own code.
fn reasons(error: &SdkError<TransactWriteItemsError>) -> Vec<&str> {
    match error.as_service_error() {
        Some(TransactWriteItemsError::TransactionCanceledException(canceled)) => {
            canceled.cancellation_reasons().iter().filter_map(|reason| reason.code()).collect()
        }
        _ => error.code().into_iter().collect(),
    }
}

fn lost_the_race(error: &SdkError<TransactWriteItemsError>) -> bool {
    reasons(error).contains(&"ConditionalCheckFailed")
}

/// Whether to retry: a conflict with another transaction, or a throttle, does not mean that one of
/// our conditions failed.
fn is_contention(error: &SdkError<TransactWriteItemsError>) -> bool {
    const PASSING: [&str; 4] = [
        "TransactionConflict",
        "ThrottlingError",
        "ProvisionedThroughputExceeded",
        "TransactionInProgressException",
    ];
    !lost_the_race(error) && reasons(error).iter().any(|reason| PASSING.contains(reason))
}

#[async_trait]
impl Store for DynamoStore {
    /// A scan is no transaction. But a version is never used again, so two scans that agree are a snapshot.
    async fn snapshot(&self) -> Result<Vec<Item>, StoreError> {
        let mut last = self.scan().await?;
        for _ in 0..SCANS {
            let next = self.scan().await?;
            if next == last {
                return Ok(next);
            }
            last = next;
        }
        Err(Unavailable(
            "the table kept changing; pause the pools, and try again when no job runs".into(),
        )
        .into())
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        let request = self.client.get_item().table_name(&self.table).consistent_read(true);
        let answer = request.set_key(Some(key_attributes(&key.partition, &key.sort))).send().await;
        answer
            .map_err(|error| unavailable("read the table", &error))?
            .item
            .map(read_item)
            .transpose()
    }

    async fn list(&self, query: &Query) -> Result<Vec<Item>, StoreError> {
        let Query { partition, prefix, descending, limit, .. } = query;
        // DynamoDB refuses a start key outside the prefix. Such a key is before every match or
        // after every match.
        let mut start = match &query.after {
            Some(after) if after.starts_with(prefix) && !after.is_empty() => {
                Some(key_attributes(partition, after))
            }
            Some(after) if (after > prefix) != *descending => return Ok(Vec::new()),
            _ => None,
        };
        let mut request = self.client.query().table_name(&self.table).consistent_read(true);
        request = request
            .scan_index_forward(!descending)
            .expression_attribute_values(":p", text(partition));
        request = match prefix.as_str() {
            "" => request.key_condition_expression(format!("{PARTITION} = :p")),
            _ => request
                .key_condition_expression(format!("{PARTITION} = :p AND begins_with({SORT}, :s)"))
                .expression_attribute_values(":s", text(prefix)),
        };

        // A page ends at 1 MB and may be empty, so only a missing last key means the end.
        let mut items = Vec::new();
        while items.len() < *limit {
            let wanted = i32::try_from(limit - items.len()).ok();
            let page =
                request.clone().set_limit(wanted).set_exclusive_start_key(start).send().await;
            let page = page.map_err(|error| unavailable("query the table", &error))?;
            for item in page.items.unwrap_or_default() {
                items.push(read_item(item)?);
            }
            start = page.last_evaluated_key.filter(|key| !key.is_empty());
            if start.is_none() {
                break;
            }
        }
        Ok(items)
    }

    async fn commit(&self, commit: &Commit) -> Result<(), StoreError> {
        commit.validate()?;
        let actions: Result<_, _> =
            commit.writes.iter().map(|write| self.action(write, commit.id)).collect();
        let actions = actions.map_err(|error| StoreError::Invalid(error.to_string()))?;
        // The token makes a retry after a lost response succeed, instead of failing its conditions.
        let request =
            self.client.transact_write_items().client_request_token(version_text(commit.id));
        let request = request.set_transact_items(Some(actions));
        match (|| request.clone().send()).retry(contention_pauses()).when(is_contention).await {
            Ok(_) => Ok(()),
            Err(error) if lost_the_race(&error) => Err(StoreError::Conflict),
            Err(error) => Err(unavailable("write the table", &error).into()),
        }
    }
}
