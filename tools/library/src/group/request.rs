// SPDX-License-Identifier: MIT
//! What a group can be asked to do.

use super::{Buffer, Combine, Parts};

/// A collective or a message. Outputs come before inputs, and may overlap them.
///
/// All buffers of a request have one type. The ranks must agree on that, on the other arguments,
/// and on the length of whatever passes between two of them.
pub enum Request {
    /// Ends once all ranks have started it.
    Barrier,
    /// Replaces each rank's values by the combination of all. Every rank gets the same bits.
    AllReduce(Buffer, Combine),
    /// Does the same for the rank with this number. The others keep their values.
    Reduce(Buffer, Combine, usize),
    /// Replaces each rank's values by those of the rank with this number.
    Broadcast(Buffer, usize),
    /// Puts each rank's buffer in its part of every rank's output.
    AllGather(Parts, Buffer),
    /// Gives each rank the combination of all ranks' parts for it.
    ReduceScatter(Buffer, Parts, Combine),
    /// Puts part *j* of rank *i*'s input in part *i* of rank *j*'s output.
    AllToAll(Parts, Parts),
    /// Puts each rank's buffer in its part at the rank with this number, which alone has parts.
    Gather(Option<Parts>, Buffer, usize),
    /// Gives each rank its part from the rank with this number, which alone has parts.
    Scatter(Buffer, Option<Parts>, usize),
    /// Ends once the message has been received. Those with one rank and tag keep their order.
    Send {
        /// The message.
        data: Buffer,
        /// Its receiver.
        to: usize,
        /// Only a receive with the same tag takes it.
        tag: i64,
    },
    /// Takes a message, which must have the length and the type of `data`.
    Receive {
        /// Its place.
        data: Buffer,
        /// Its sender, or `None` for any.
        from: Option<usize>,
        /// The tag that it must have.
        tag: i64,
    },
}
