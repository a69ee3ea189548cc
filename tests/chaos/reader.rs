//! A `read_committed` consumer of every partition, which writes down all that it is given.

use crate::history::{Event, History};
use crate::session::Session;
use crate::workload::Post;

pub fn read(mut session: Session, post: &Post, history: &History) {
    let reader = session.member.name;
    while !post.is_dismissed() {
        let partitions = session.member.role.partitions();
        let offsets = partitions.map(|it| (it, post.position(it)));
        let mut working = session.start_consumer(offsets).is_ok();
        while working && !post.is_dismissed() {
            match session.poll(2_000, 250) {
                Ok(records) if records.is_empty() => {}
                Ok(records) => {
                    records.iter().for_each(|it| post.pass(it));
                    history.add(&Event::Read {
                        reader: reader.into(),
                        records,
                    });
                }
                Err(error) => {
                    eprintln!("chaos: {reader} starts again after {error}");
                    working = false;
                }
            }
        }
    }
}
