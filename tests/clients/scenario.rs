//! Makes a test for each library of a scenario that is written once. `tests/stragglers` uses it too.

/// One test of a scenario for each library, or for those that are listed. Attributes go to each.
macro_rules! scenario {
    ($(#[$attribute:meta])* $test:ident) => {
        scenario!($(#[$attribute])* $test:
            java, librdkafka, franz_go, sarama, kafkajs, aiokafka, kafka_python);
    };
    ($(#[$attribute:meta])* $test:ident: $($library:ident),+) => {
        mod $test {
            scenario!(@each [$(#[$attribute])*] $test: $($library),+);
        }
    };
    (@each $attributes:tt $test:ident: $($library:ident),+) => {
        $(scenario!(@one $attributes $test: $library);)+
    };
    (@one [$(#[$attribute:meta])*] $test:ident: $library:ident) => {
        #[test]
        $(#[$attribute])*
        fn $library() {
            crate::results::record(stringify!($test), library!($library), super::$test);
        }
    };
}

#[rustfmt::skip]
macro_rules! library {
    (java) => { testbed::Library::Java };
    (librdkafka) => { testbed::Library::Librdkafka };
    (franz_go) => { testbed::Library::FranzGo };
    (sarama) => { testbed::Library::Sarama };
    (kafkajs) => { testbed::Library::KafkaJs };
    (aiokafka) => { testbed::Library::Aiokafka };
    (kafka_python) => { testbed::Library::KafkaPython };
}
