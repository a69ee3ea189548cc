//! `fencepost transactions`.

use std::cmp::Reverse;
use std::num::NonZeroUsize;

use fencepost_core::abort::Description;

use super::{AdminClient, Answer, Failure};
use crate::admin::MAX_PAGE;
use crate::admin::model::{Transaction, Transactions};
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
    /// Only this principal's
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// Only those that hold consumers back, and whose producer shows no life
    #[arg(long)]
    blocking: bool,
    /// At most so many
    #[arg(long, value_name = "NUMBER", default_value = "50")]
    limit: NonZeroUsize,
}

impl Filter {
    pub(super) fn list(&self, proxy: &AdminClient) -> Result<Answer, Failure> {
        let filter = [
            ("topic", self.topic.as_deref()),
            ("group", self.group.as_deref()),
            ("principal", self.principal.as_deref()),
            ("blocking", self.blocking.then_some("true")),
        ];
        let all = fetch(proxy, &filter, self.limit.get())?;
        Ok(Answer::new(show(&all), &all))
    }
}

/// Joins the pages of the transactions that pass `filter`, up to `limit`.
pub(in crate::cli) fn fetch(
    proxy: &AdminClient,
    filter: &[(&str, Option<&str>)],
    limit: usize,
) -> Result<Transactions, Failure> {
    let page = |after: Option<&str>, wanted: usize| -> Result<Transactions, Failure> {
        let limit = wanted.min(MAX_PAGE).to_string();
        proxy.get(
            "transactions",
            &[filter, &[("limit", Some(&limit)), ("after", after)]].concat(),
        )
    };
    let mut all = page(None, limit)?;
    while let (Some(after), wanted @ 1..) = (
        all.page.next.as_deref(),
        limit.saturating_sub(all.page.items.len()),
    ) {
        let more = page(Some(after), wanted)?;
        all.page.items.extend(more.page.items);
        all.page.next = more.page.next;
        all.gaps.extend(more.gaps);
    }
    all.gaps.sort();
    all.gaps.dedup();
    Ok(all)
}

/// Adds a table with what it takes to decide on an abort.
pub(in crate::cli) fn summary_table(text: &mut Text, indent: &str, all: &[Transaction], now: Time) {
    let row = |open: &Transaction| {
        let times_out = open
            .times_out_at()
            .map(|at| format!("{at} (in {})", roughly(at.since(now))));
        [
            name(open),
            partitions(open),
            owner(open),
            life(open, now),
            times_out.unwrap_or("never".into()),
        ]
    };
    let header = [
        "TRANSACTIONAL ID",
        "BLOCKS",
        "OWNER",
        "LAST SIGN OF LIFE",
        "TIMES OUT",
    ];
    text.indented_table(indent, header, all.iter().map(row));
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
            "A transaction with no source has not been seen to pass this proxy or a replica. Its producer \
            may be connected directly.",
        );
    }
    if items
        .iter()
        .any(|transaction| transaction.state == Transaction::HANGING)
    {
        text.heading(
            "No timeout ends one that is hanging: `fencepost status` gives the command that does. Its age \
            is that of its last record.",
        );
    }
    text.gaps(&all.gaps);
    text
}

fn row(transaction: &Transaction, now: Time) -> [String; 8] {
    let holder = transaction.holder.as_ref();
    [
        roughly(now.since(transaction.opened_at)),
        name(transaction),
        or_dash(transaction.held_back),
        owner(transaction),
        or_dash(holder.and_then(|holder| holder.who.source)),
        or_dash(holder.and_then(|holder| holder.software.as_ref())),
        life(transaction, now),
        partitions(transaction),
    ]
}

fn name(transaction: &Transaction) -> String {
    match &*transaction.state {
        Description::ONGOING => transaction.name(),
        state => format!("{} ({state})", transaction.name()),
    }
}

fn owner(transaction: &Transaction) -> String {
    match (transaction.principal(), transaction.owner.as_deref()) {
        (Some(principal), Some(owner)) => format!("{principal} ({owner})"),
        (principal, owner) => or_dash(principal.or(owner)),
    }
}

fn life(transaction: &Transaction, now: Time) -> String {
    let is_disconnected = (transaction.holder.as_ref()).is_some_and(|holder| !holder.connected);
    let gone = if is_disconnected {
        ", disconnected"
    } else {
        ""
    };
    or_dash(
        (transaction.last_sign_of_life).map(|at| format!("{} ago{gone}", roughly(now.since(at)))),
    )
}

/// Lists the partitions on which the transaction holds back the most.
fn partitions(transaction: &Transaction) -> String {
    let mut all = Vec::from_iter(&transaction.partitions);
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
