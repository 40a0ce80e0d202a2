//! Lists that come in pages.

use reqwest::Method;
use serde::de::DeserializeOwned;
use tfleet_config::ForgeKind;
use tfleet_ports::{ForgeError, ForgeResult};
use tfleet_types::Timestamp;

use super::{Answer, Api};

const MOST_PAGES: usize = 100;
const MOST_RECENT: usize = 2000;

impl Api {
    pub(crate) async fn list<T: DeserializeOwned>(&self, url: &str) -> ForgeResult<Vec<T>> {
        self.list_until(url, |page: Vec<T>| page, |_| false).await
    }

    /// Reads a newest-first list back to `since`, and returns those items oldest first.
    pub(crate) async fn list_since<T: DeserializeOwned>(
        &self,
        url: &str,
        since: Timestamp,
        time_of: fn(&T) -> Timestamp,
    ) -> ForgeResult<Vec<T>> {
        let is_enough = |all: &[T]| {
            all.len() >= MOST_RECENT || all.last().is_some_and(|oldest| time_of(oldest) < since)
        };
        let all = self.list_until(url, |page| page, is_enough).await?;
        Ok(all.into_iter().rev().filter(|item| time_of(item) >= since).collect())
    }

    /// Reads pages until `is_enough` or the last page. Too many pages is an error, since a partial
    /// list could hide something that blocks the merge.
    pub(crate) async fn list_until<Page: DeserializeOwned, T>(
        &self,
        url: &str,
        items_of: impl Fn(Page) -> Vec<T>,
        is_enough: impl Fn(&[T]) -> bool,
    ) -> ForgeResult<Vec<T>> {
        let (path, filter) = url.split_once('?').unwrap_or((url, ""));
        let size = if self.address.kind == ForgeKind::Gitea { "limit=50" } else { "per_page=100" };
        let first = if filter.is_empty() { size.into() } else { format!("{filter}&{size}") };
        let (mut items, mut query) = (Vec::new(), first.clone());
        for page in 1..=MOST_PAGES {
            let answer = self.send(Method::GET, &format!("{path}?{query}"), None).await?;
            let more = items_of(answer.json()?);
            let is_empty = more.is_empty();
            items.extend(more);
            // Some of Gitea's lists have a total and no link.
            let is_short = answer.number("x-total-count").is_some_and(|n| n > items.len() as u64);
            query = match next_query(&answer) {
                _ if is_enough(&items) => return Ok(items),
                Some(next) => next.to_owned(),
                None if is_short && !is_empty => format!("{first}&page={}", page + 1),
                None => return Ok(items),
            };
        }
        Err(ForgeError::Refused(format!("{path} has more than {MOST_PAGES} pages")))
    }
}

/// Uses only the query string of the `next` link. The credential thus goes to no other host, and a
/// forge whose own URL differs from `api_url` still works.
fn next_query(answer: &Answer) -> Option<&str> {
    let mut links = answer.header("link")?.split('<').filter_map(|link| link.split_once('>'));
    let (url, _) = links.find(|(_, relation)| relation.contains("rel=\"next\""))?;
    Some(url.split_once('?').map_or("", |(_, query)| query))
}
