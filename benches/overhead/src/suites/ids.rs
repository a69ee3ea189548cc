//! Fills a proxy's tables, as a large cluster's producers would.

use futures_util::future::try_join_all;

use crate::case::SMALL;
use crate::proxies::PREFIX;
use crate::stub::Client;

const CONNECTIONS: usize = 50;

/// The `n`th id of a kind. A long number would be taken for random.
pub fn id(kind: &str, n: usize) -> String {
    format!("{PREFIX}-{kind}-{}-of-{}", n % 1_000, n / 1_000)
}

/// Starts a producer for each number, under Java's default client id. If `open`, each then begins a
/// transaction. Gives their connections.
pub async fn start_producers(
    address: &str,
    numbers: std::ops::Range<usize>,
    open: bool,
) -> anyhow::Result<Vec<Client>> {
    let share = async |first: usize| {
        let mut client = Client::connect(address, None, String::new()).await?;
        for n in numbers.clone().skip(first).step_by(CONNECTIONS) {
            let id = id(if open { "open" } else { "past" }, n);
            client.name = format!("producer-{id}").into();
            let producer = client.init(id).await?;
            if open {
                client.produce(&producer, SMALL).await?;
            }
        }
        Ok(client)
    };
    try_join_all((0..CONNECTIONS).map(share)).await
}

/// Gives the proxy `count` ids, of which a tenth have a transaction that stays open as long as the
/// connections that are returned.
pub async fn fill(proxy: &testbed::Proxy, count: usize) -> anyhow::Result<Vec<Client>> {
    let (address, open) = (proxy.address(0), count / 10);
    let connections = start_producers(&address, 0..open, true).await?;
    start_producers(&address, open..count, false).await?;
    let found = ["tracked_ids", "open_transactions"];
    let found = found.map(|name| proxy.metric(&format!("fencepost_{name}"), "") as usize);
    anyhow::ensure!(
        found == [count, open],
        "it has {found:?} ids and transactions"
    );
    Ok(connections)
}
