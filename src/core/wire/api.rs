//! The APIs that the proxy reads, and the newest version of each that it knows. Requests for any
//! other API are relayed unread.

use strum::FromRepr;

/// A Kafka API that the proxy reads. Each variant's value is its API key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(i16)]
pub enum Api {
    Produce = 0,
    Fetch = 1,
    Metadata = 3,
    FindCoordinator = 10,
    SaslHandshake = 17,
    ApiVersions = 18,
    InitProducerId = 22,
    AddPartitionsToTxn = 24,
    AddOffsetsToTxn = 25,
    EndTxn = 26,
    TxnOffsetCommit = 28,
    SaslAuthenticate = 36,
    DescribeCluster = 60,
    GetTelemetrySubscriptions = 71,
    PushTelemetry = 72,
    ShareFetch = 78,
    ShareAcknowledge = 79,
}

/// From this version on, a Fetch response may end with broker addresses (KIP-951). The proxy must
/// then receive the whole response before it can relay any of it.
pub(super) const FETCH_WITH_ADDRESSES: i16 = 16;

impl Api {
    /// Returns `None` for an API that the proxy does not read.
    pub(super) fn from_key(key: i16) -> Option<Self> {
        Self::from_repr(key)
    }

    /// The first flexible version, which has compact lengths and tagged fields, and the newest
    /// version that the proxy can read.
    fn versions(self) -> (i16, i16) {
        match self {
            Self::Produce | Self::Metadata => (9, 13),
            Self::Fetch => (12, 18),
            Self::FindCoordinator | Self::TxnOffsetCommit => (3, 6),
            Self::ApiVersions | Self::AddPartitionsToTxn | Self::EndTxn => (3, 5),
            Self::InitProducerId => (2, 6),
            Self::AddOffsetsToTxn => (3, 4),
            Self::SaslHandshake => (i16::MAX, 1),
            Self::SaslAuthenticate => (2, 2),
            Self::GetTelemetrySubscriptions | Self::PushTelemetry => (0, 0),
            Self::DescribeCluster | Self::ShareFetch | Self::ShareAcknowledge => (0, 2),
        }
    }

    /// The newest version of this API that the proxy can read.
    pub fn max_version(self) -> i16 {
        self.versions().1
    }

    /// Whether a request of this API changes a log or a transaction.
    pub fn is_write(self) -> bool {
        matches!(
            self,
            Self::Produce
                | Self::InitProducerId
                | Self::AddPartitionsToTxn
                | Self::AddOffsetsToTxn
                | Self::EndTxn
                | Self::TxnOffsetCommit
        )
    }

    /// The newest version that the proxy offers to clients, given the broker's oldest version.
    pub(super) fn newest_offered(self, broker_min: i16) -> i16 {
        match self {
            // With the older Fetch, responses can stream. Clients lose only the hint of where a
            // partition's new leader is.
            Self::Fetch if broker_min < FETCH_WITH_ADDRESSES => FETCH_WITH_ADDRESSES - 1,
            _ => self.max_version(),
        }
    }
}

/// An API and a version. A response carries neither, so they are remembered from its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VersionedApi {
    pub api: Api,
    pub version: i16,
}

impl VersionedApi {
    /// Whether this version has compact lengths and tagged fields (KIP-482).
    pub(super) fn is_flexible(self) -> bool {
        self.version >= self.api.versions().0
    }
}
