//! Reads the settings of a broker or a topic.

use std::collections::BTreeMap;

use kafka_protocol::messages::DescribeConfigsRequest;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::protocol::StrBytes;

use super::{Client, ClientError};

pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;

pub type Configs = BTreeMap<String, String>;

pub(super) async fn describe_configs(
    client: &mut Client,
    kind: i8,
    name: String,
    keys: &[&'static str],
) -> Result<Configs, ClientError> {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(StrBytes::from_string(name))
        .with_configuration_keys(Some(keys.iter().map(|key| (*key).into()).collect()));
    let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
    let result = client.call(&request, 4..=4).await?.results.pop();
    let result = result.ok_or_else(|| client.not_kafka())?;
    client.check_with_message(result.error_code, result.error_message.as_ref())?;
    let configs = result.configs.into_iter();
    Ok(configs
        .filter_map(|config| Some((config.name.to_string(), config.value?.to_string())))
        .collect())
}
