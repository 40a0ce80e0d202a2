//! What goes wrong, and how often.

use fastrand::Rng;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    /// A function dies before or after a call to a port.
    Crash,
    /// A call to a port takes seconds.
    Stall,
    Throttle,
    /// A commit, a write or a launch is made, and its caller hears that it failed.
    LostAnswer,
    /// Until a commit returns, lists show only a part of it. DynamoDB's queries are read-committed.
    PartialCommit,
    LostMessage,
    RepeatedMessage,
    LateMessage,
    NoCapacity,
    /// A launch that seemed to fail makes its machine some time later.
    LateLaunch,
    LaggingList,
    SlowTermination,
    NeverBoots,
    Vanishes,
    /// A machine is cut off, perhaps for longer than its lease or its job, and comes back.
    Partition,
    /// The same request arrives twice.
    RepeatedCall,
    ClockSkew,
}

impl Fault {
    pub(crate) const ALL: [Self; 17] = [
        Self::Crash,
        Self::Stall,
        Self::Throttle,
        Self::LostAnswer,
        Self::PartialCommit,
        Self::LostMessage,
        Self::RepeatedMessage,
        Self::LateMessage,
        Self::NoCapacity,
        Self::LateLaunch,
        Self::LaggingList,
        Self::SlowTermination,
        Self::NeverBoots,
        Self::Vanishes,
        Self::Partition,
        Self::RepeatedCall,
        Self::ClockSkew,
    ];

    /// Its chance at each opportunity, at the worst.
    fn worst_chance(self) -> f64 {
        match self {
            Self::Crash | Self::Stall => 0.02,
            Self::Throttle => 0.05,
            Self::LostAnswer | Self::PartialCommit | Self::RepeatedCall | Self::NeverBoots => 0.3,
            Self::NoCapacity | Self::LateLaunch | Self::Vanishes | Self::Partition => 0.5,
            _ => 1.0,
        }
    }

    fn is_of_the_queue(self) -> bool {
        matches!(self, Self::LostMessage | Self::RepeatedMessage | Self::LateMessage)
    }
}

/// One run's chance of each fault. Each run lacks about half of them, since all at once would keep
/// jobs from getting far enough to meet most.
pub(crate) struct Weather([f64; Fault::ALL.len()]);

impl Weather {
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        Self(
            Fault::ALL
                .map(|fault| fault.worst_chance() * rng.choice([0.0, 0.0, 0.3, 1.0]).unwrap()),
        )
    }

    /// The queue's faults never stop, since they must cost time alone.
    pub(crate) fn chance(&self, fault: Fault, is_storm: bool) -> f64 {
        match self.0[fault as usize] {
            chance if is_storm || fault.is_of_the_queue() => chance,
            _ => 0.0,
        }
    }
}
