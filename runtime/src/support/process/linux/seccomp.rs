//! Which sockets a process may make while the network is closed.
//!
//! It is a list of what is allowed, so a protocol that the kernel gains later is closed too.

use std::collections::BTreeMap;
use std::io;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, SOCK_SEQPACKET, SOCK_STREAM};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::unsupported;

/// On x86-64 each call has a second number, with this bit set.
const X32: i64 = 0x4000_0000;
/// The bits of a socket's type that are not flags.
const TYPE_MASK: u64 = 0xf;

/// The kinds that stay open, because something else confines them or the host allows them.
#[derive(Clone, Copy)]
pub(super) enum Sockets {
    /// A network namespace keeps these in. It does not keep in a Unix socket that has a path.
    Internet,
    /// Landlock judges these. Of the others it knows only plain TCP and UDP.
    Unix,
    Both,
}

/// Restricts the calling thread, and so all that it starts, for good.
pub(super) fn restrict(open: Sockets) -> io::Result<()> {
    seccompiler::apply_filter(&filter(open).map_err(unsupported)?).map_err(unsupported)
}

fn filter(open: Sockets) -> Result<BpfProgram, BackendError> {
    let argument = |index, comparison, value: i32| {
        SeccompCondition::new(
            index,
            SeccompCmpArgLen::Dword,
            comparison,
            value.cast_unsigned().into(),
        )
    };
    let family_is_none_of = |families: &[i32]| {
        let tests = families.iter().map(|&family| argument(0, SeccompCmpOp::Ne, family));
        SeccompRule::new(tests.collect::<Result<_, _>>()?)
    };
    let socket = family_is_none_of(match open {
        Sockets::Internet => &[AF_NETLINK, AF_INET, AF_INET6],
        Sockets::Unix => &[AF_NETLINK, AF_UNIX],
        Sockets::Both => &[AF_NETLINK, AF_INET, AF_INET6, AF_UNIX],
    })?;
    let mut pair = vec![family_is_none_of(&[AF_UNIX])?];
    if let Sockets::Internet = open {
        // One of a pair of datagram sockets can be pointed at any other.
        for kind in (0..16).filter(|kind| ![SOCK_STREAM, SOCK_SEQPACKET].contains(kind)) {
            pair.push(SeccompRule::new(vec![argument(
                1,
                SeccompCmpOp::MaskedEq(TYPE_MASK),
                kind,
            )?])?);
        }
    }
    // A ring can make sockets with no call of `socket`.
    let calls = [
        (libc::SYS_socket, vec![socket]),
        (libc::SYS_socketpair, pair),
        (libc::SYS_io_uring_setup, vec![]),
    ];
    let denied: BTreeMap<i64, Vec<SeccompRule>> = calls
        .into_iter()
        .flat_map(|(call, rules)| [(call, rules.clone()), (call | X32, rules)])
        .collect();
    let refuse = SeccompAction::Errno(libc::EACCES.cast_unsigned());
    SeccompFilter::new(denied, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?
        .try_into()
}
