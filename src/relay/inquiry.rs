//! A question to an id's coordinator, for which a request or a response waits.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use fencepost_core::base::TransactionalId;
use fencepost_core::hygiene::Word;

use crate::kafka::IdLookup;

#[derive(Default)]
pub(super) enum Inquiry {
    #[default]
    None,
    Asking(Pin<Box<dyn Future<Output = Word> + Send>>),
    Answered(Word),
}

impl Inquiry {
    pub fn about(id: &TransactionalId, registry: &Arc<IdLookup>) -> Self {
        Self::Asking(Box::pin(Arc::clone(registry).describe(id.clone())))
    }

    pub fn is_asking(&self) -> bool {
        matches!(self, Self::Asking(_))
    }

    /// Ends it, and gives what has been heard.
    pub fn take(&mut self) -> Word {
        match std::mem::take(self) {
            Self::None => Word::NotAsked,
            Self::Asking(_) => Word::Unavailable,
            Self::Answered(word) => word,
        }
    }

    /// Ready once, when the cluster has answered.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Self::Asking(question) = self else {
            return Poll::Pending;
        };
        *self = Self::Answered(ready!(question.as_mut().poll(cx)));
        Poll::Ready(())
    }
}
