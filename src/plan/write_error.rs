//! Why one write did not happen.

use std::fmt;

use crate::manifest::Refusal;

#[derive(Clone, Debug)]
pub enum WriteError {
    Refused(Box<Refusal>),
    /// No verdict came from the server.
    Unanswered(String),
    /// It was not sent, as the Lease could not be renewed.
    Fenced(String),
    Unserved(String),
    /// The object that it displaces is still there, with these finalizers.
    Terminating(Vec<String>),
    /// It is not the object that was planned with.
    OwnerChanged,
    Interrupted,
}

impl WriteError {
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    pub fn is_unreachable_webhook(&self) -> bool {
        self.refusal().is_some_and(Refusal::is_unreachable_webhook)
    }

    /// The object's Namespace or CRD is not there.
    pub fn lacks_container(&self) -> bool {
        matches!(self, Self::Unserved(_))
            || self.refusal().is_some_and(|refusal| refusal.is_missing_namespace() || refusal.is_unserved())
    }

    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused(refusal) => {
                refusal.is_transient() || refusal.is_terminating_namespace() || self.lacks_container()
            }

            _ => true,
        }
    }
}

impl fmt::Display for WriteError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Refused(refusal) => refusal.fmt(f),
            Self::Unanswered(message) | Self::Fenced(message) | Self::Unserved(message) => {
                f.write_str(message)
            }
            Self::Terminating(finalizers) if finalizers.is_empty() => {
                f.write_str("the old object is still terminating")
            }
            Self::Terminating(finalizers) => {
                write!(
                    f,
                    "the old object is terminating, and waits for the finalizer {}",
                    finalizers.join(", ")
                )
            }
            Self::OwnerChanged => f.write_str("someone else created it after it was planned"),
            Self::Interrupted => f.write_str("interrupted"),
        }
    }
}
