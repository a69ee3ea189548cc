//! Finds what a consumer group or a topic's consumers read, and so which transactions can block
//! them.

use std::collections::BTreeSet;

use fencepost_core::base::{OFFSETS_TOPIC, Partition};
use fencepost_core::wire::{code, subscription};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, GroupId, OffsetFetchRequest,
};
use kafka_protocol::protocol::StrBytes;

use super::acl::DESCRIBE;
use super::partitions::by_topic;
use super::visibility::may_describe_any_topic;
use super::{Acl, Client, ClientError, Inspector};

const GROUP_KEY_TYPE: i8 = 0;
const PARTITIONS_PER_OFFSET_FETCH: usize = 5_000;

#[derive(Default)]
pub struct ConsumedPartitions {
    /// For a group, these are the topics that its members subscribe to, and those for which it has
    /// offsets.
    pub topics: BTreeSet<String>,
    pub partitions: BTreeSet<Partition>,
    /// The group's partition of `__consumer_offsets`, if a transaction has offsets pending there.
    /// A member that is assigned an affected partition waits for that transaction to end.
    pub pending_in: Option<Partition>,
    pub gaps: Vec<String>,
}

/// Returns what a topic's consumers read. The result has no topics if the topic does not exist.
pub async fn consumed_from_topic(
    inspector: &Inspector,
    name: &str,
) -> Result<ConsumedPartitions, ClientError> {
    let placements = inspector.placements(name).await?;
    Ok(ConsumedPartitions {
        topics: placements
            .first()
            .map(|_| name.to_owned())
            .into_iter()
            .collect(),
        partitions: placements
            .into_iter()
            .map(|placement| placement.partition)
            .collect(),
        ..ConsumedPartitions::default()
    })
}

/// Returns what a group reads. The result has no topics if the group does not exist.
pub async fn consumed_by_group(
    inspector: &Inspector,
    name: &str,
) -> Result<ConsumedPartitions, ClientError> {
    // On a new cluster, looking for a coordinator would create `__consumer_offsets`.
    if inspector
        .placements(OFFSETS_TOPIC)
        .await
        .is_ok_and(|placements| placements.is_empty())
    {
        return Ok(ConsumedPartitions::default());
    }
    let (connector, id) = (
        &inspector.connector,
        GroupId(StrBytes::from_string(name.to_owned())),
    );
    let found = connector.coordinator_of(name, GROUP_KEY_TYPE).await;
    let mut coordinator = found.map_err(connector.needs(Acl::on_group(DESCRIBE, name)))?;
    let all = OffsetFetchRequest::default()
        .with_group_id(id.clone())
        .with_topics(None);
    let offsets = coordinator.call(&all, 7..=7).await?;
    coordinator.check(offsets.error_code)?;
    let mut topics = subscriptions(&mut coordinator, id.clone()).await?;
    if topics.is_empty() {
        // A coordinator lists no offset that is only pending, so each partition must be asked about.
        let placements = coordinator.placements(None).await?;
        let everything =
            Vec::from_iter(placements.into_iter().map(|placement| placement.partition));
        topics = pending_topics(&mut coordinator, &id, &everything).await?;
    }
    topics.extend(offsets.topics.iter().map(|topic| topic.name.to_string()));

    let names = topics.iter().map(String::as_str).chain([OFFSETS_TOPIC]);
    let placements = coordinator.placements_of(&names.collect()).await?;
    let partitions = placements.into_iter().map(|placement| placement.partition);
    let (offsets_partitions, read): (Vec<_>, Vec<_>) =
        partitions.partition(Partition::holds_offsets);
    let mut gaps = Vec::new();
    if !may_describe_any_topic(&mut coordinator).await? {
        let lack = connector.lacks(&Acl::on_topics(DESCRIBE, ["*"]));
        gaps.push(format!("ACLs may hide some of the group's topics: {lack}"));
    } else if !topics.is_empty() {
        let names = topics.iter().map(String::as_str).collect();
        let denied = coordinator.denied_topics(&names).await?;
        gaps.extend((!denied.is_empty()).then(|| {
            let lack = connector.lacks(&Acl::on_topics(DESCRIBE, denied));
            format!("some of the group's topics are hidden: {lack}")
        }));
    }
    let is_pending = !pending_topics(&mut coordinator, &id, &read)
        .await?
        .is_empty();
    let home = group_hash(name)
        .checked_rem(offsets_partitions.len())
        .filter(|_| is_pending);
    let pending_in = home.map(|index| offsets_partitions[index].clone());
    if is_pending && offsets_partitions.is_empty() {
        let lack = connector.lacks(&Acl::on_topics(DESCRIBE, [OFFSETS_TOPIC]));
        gaps.push(format!(
            "a transaction that cannot be named has the group's offsets pending: {lack}"
        ));
    }
    Ok(ConsumedPartitions {
        partitions: read.into_iter().collect(),
        topics,
        pending_in,
        gaps,
    })
}

/// Returns the topics of those of `partitions` for which a transaction has the group's offsets pending.
async fn pending_topics(
    coordinator: &mut Client,
    id: &GroupId,
    partitions: &[Partition],
) -> Result<BTreeSet<String>, ClientError> {
    let mut pending = BTreeSet::new();
    for some in partitions.chunks(PARTITIONS_PER_OFFSET_FETCH) {
        let asked = by_topic(some).map(|(name, indexes)| {
            OffsetFetchRequestTopic::default()
                .with_name(name)
                .with_partition_indexes(indexes)
        });
        let request = OffsetFetchRequest::default()
            .with_group_id(id.clone())
            .with_topics(Some(asked.collect()))
            .with_require_stable(true);
        for topic in coordinator.call(&request, 7..=7).await?.topics {
            if (topic.partitions.iter())
                .any(|answer| answer.error_code == code::UNSTABLE_OFFSET_COMMIT)
            {
                pending.insert(topic.name.to_string());
            }
        }
    }
    Ok(pending)
}

/// Returns the topics that a group's members subscribe to. It sends two requests, because each
/// describes the groups of only one consumer protocol.
async fn subscriptions(client: &mut Client, id: GroupId) -> Result<BTreeSet<String>, ClientError> {
    let classic = DescribeGroupsRequest::default().with_groups(vec![id.clone()]);
    let mut groups = client.call(&classic, 5..=5).await?.groups;
    groups.retain(|group| group.protocol_type.as_str() == "consumer");
    let members = groups.iter().flat_map(|group| &group.members);
    let mut topics: BTreeSet<_> = members
        .flat_map(|member| subscription::topics(&member.member_metadata))
        .collect();
    let newer = ConsumerGroupDescribeRequest::default().with_group_ids(vec![id]);
    let groups = match client.call(&newer, 0..=0).await {
        Err(ClientError::Unsupported(..)) => Vec::new(),
        answer => answer?.groups,
    };
    for member in groups.iter().flat_map(|group| &group.members) {
        let assigned = member.assignment.topic_partitions.iter();
        let names = assigned
            .map(|topic| &topic.topic_name)
            .chain(&member.subscribed_topic_names);
        topics.extend(names.map(|name| name.to_string()));
    }
    Ok(topics)
}

/// Returns Java's hash of a group's name, without the sign. The group's partition of
/// `__consumer_offsets` is this modulo the number of partitions.
fn group_hash(name: &str) -> usize {
    let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    let hash = name.encode_utf16().fold(0, step);
    hash.checked_abs().unwrap_or(0) as usize
}
