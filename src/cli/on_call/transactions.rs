//! `fencepost transactions`.

use std::cmp::Reverse;
use std::num::NonZeroUsize;

use fencepost_core::abort::Description;

use super::{AdminClient, Answer, Failure};
use crate::admin::MAX_PAGE;
use crate::admin::model::{BlockedPartition, Transaction, Transactions};
use crate::cli::output::{Text, or_dash};
use crate::observe::{Time, listed_up_to, roughly};

const MAX_SHOWN_PARTITIONS: usize = 3;

#[derive(clap::Args)]
pub(in crate::cli) struct Filter {
    /// Only those that block this topic
    #[arg(long, value_name = "NAME", conflicts_with = "group")]
    topic: Option<String>,
    /// Only those that block this consumer group's topics, or its offsets
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// At most so many
    #[arg(long, value_name = "NUMBER", default_value = "50")]
    limit: NonZeroUsize,
}

impl Filter {
    pub(super) fn list(&self, proxy: &AdminClient) -> Result<Answer, Failure> {
        let mut all = self.page(proxy, None, self.limit.get())?;
        while let (Some(after), wanted @ 1..) = (
            all.page.next.as_deref(),
            self.limit.get().saturating_sub(all.page.items.len()),
        ) {
            let more = self.page(proxy, Some(after), wanted)?;
            all.page.items.extend(more.page.items);
            all.page.next = more.page.next;
            all.gaps.extend(more.gaps);
        }
        all.gaps.sort();
        all.gaps.dedup();
        Ok(Answer::new(show(&all), &all))
    }

    fn page(
        &self,
        proxy: &AdminClient,
        after: Option<&str>,
        wanted: usize,
    ) -> Result<Transactions, Failure> {
        let limit = wanted.min(MAX_PAGE).to_string();
        let query = [
            ("topic", self.topic.as_deref()),
            ("group", self.group.as_deref()),
            ("limit", Some(&limit)),
            ("after", after),
        ];
        proxy.get("transactions", &query)
    }
}

fn show(all: &Transactions) -> Text {
    let (mut text, items) = (Text::default(), &all.page.items);
    let header = [
        "AGE",
        "TRANSACTIONAL ID",
        "HOLDS BACK",
        "OWNER",
        "SOURCE",
        "SOFTWARE",
        "LAST SIGN OF LIFE",
        "PARTITIONS",
    ];
    match items.is_empty() {
        true if all.gaps.is_empty() => text.heading("No open transaction was found."),
        true => text.heading("No open transaction was found, but the list is incomplete."),
        false => text.table(
            header,
            items.iter().map(|transaction| row(transaction, all.time)),
        ),
    }
    if all.page.next.is_some() {
        let (shown, total) = (items.len(), all.page.total);
        text.heading(&format!(
            "These are the oldest {shown} of {total}: --limit shows more."
        ));
    }
    if items.iter().any(|transaction| {
        transaction.holder.is_none() && transaction.state != Transaction::HANGING
    }) {
        text.heading(
            "One with no source has not been seen to write through this proxy or a replica. Its producer \
            may be connected directly.",
        );
    }
    if items
        .iter()
        .any(|transaction| transaction.state == Transaction::HANGING)
    {
        text.heading(
            "No timeout ends one that is hanging: see `fencepost abort --topic --partition`. Its age \
            is that of its last record.",
        );
    }
    text.gaps(&all.gaps);
    text
}

fn row(transaction: &Transaction, now: Time) -> [String; 8] {
    let holder = transaction.holder.as_ref();
    let mut name = transaction
        .transactional_id
        .clone()
        .unwrap_or_else(|| format!("producer id {}", transaction.producer_id));
    if transaction.state != Description::ONGOING {
        name += &format!(" ({})", transaction.state);
    }
    let owner = holder.map(|holder| match &holder.who.owner {
        Some(owner) => format!("{} ({owner})", holder.who.principal),
        None => holder.who.principal.clone(),
    });
    let life = holder.map(|holder| {
        let gone = if holder.connected {
            ""
        } else {
            ", disconnected"
        };
        format!("{} ago{gone}", roughly(now.since(holder.last_sign_of_life)))
    });
    [
        roughly(now.since(transaction.opened_at)),
        name,
        or_dash(transaction.held_back),
        or_dash(owner),
        or_dash(holder.map(|holder| holder.who.source)),
        or_dash(holder.and_then(|holder| holder.software.as_ref())),
        or_dash(life),
        partitions(transaction.partitions.iter().collect()),
    ]
}

/// Lists the partitions on which the transaction holds back the most.
fn partitions(mut all: Vec<&BlockedPartition>) -> String {
    if all.is_empty() {
        return "unknown".to_owned();
    }
    all.sort_by_key(|blocked| Reverse(blocked.held_back));
    let words = all.iter().map(|blocked| match blocked.held_back {
        Some(count) if all.len() > 1 => format!("{} ({count})", blocked.place()),
        _ => blocked.place().to_string(),
    });
    listed_up_to(MAX_SHOWN_PARTITIONS, &words.collect::<Vec<_>>())
}
