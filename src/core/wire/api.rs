//! The APIs that the proxy reads, and up to which version. All others pass unread.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Produce,
    Fetch,
    Metadata,
    FindCoordinator,
    SaslHandshake,
    ApiVersions,
    InitProducerId,
    AddPartitionsToTxn,
    AddOffsetsToTxn,
    EndTxn,
    TxnOffsetCommit,
    SaslAuthenticate,
    DescribeCluster,
    ShareFetch,
    ShareAcknowledge,
}

/// From this version a Fetch response may end in addresses, so it cannot leave before all of it
/// has arrived.
pub(super) const FETCH_WITH_ADDRESSES: i16 = 16;

impl Api {
    pub(super) fn from_key(key: i16) -> Option<Self> {
        Some(match key {
            0 => Self::Produce,
            1 => Self::Fetch,
            3 => Self::Metadata,
            10 => Self::FindCoordinator,
            17 => Self::SaslHandshake,
            18 => Self::ApiVersions,
            22 => Self::InitProducerId,
            24 => Self::AddPartitionsToTxn,
            25 => Self::AddOffsetsToTxn,
            26 => Self::EndTxn,
            28 => Self::TxnOffsetCommit,
            36 => Self::SaslAuthenticate,
            60 => Self::DescribeCluster,
            78 => Self::ShareFetch,
            79 => Self::ShareAcknowledge,
            _ => return None,
        })
    }

    /// The first version with compact lengths and tagged fields, and the newest that is read.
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
            Self::DescribeCluster | Self::ShareFetch | Self::ShareAcknowledge => (0, 2),
        }
    }

    pub fn newest_read(self) -> i16 {
        self.versions().1
    }

    /// Whether it changes a log or a transaction.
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

    /// The newest version that clients are offered, where the broker's oldest is `min`.
    pub(super) fn newest_offered(self, min: i16) -> i16 {
        match self {
            // Clients lose only the hint of where a moved leader went, and responses can stream.
            Self::Fetch if min < FETCH_WITH_ADDRESSES => FETCH_WITH_ADDRESSES - 1,
            _ => self.newest_read(),
        }
    }
}

/// An API in one version: all that is needed to read a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub api: Api,
    pub version: i16,
}

impl Call {
    pub(super) fn is_flexible(self) -> bool {
        self.version >= self.api.versions().0
    }
}
