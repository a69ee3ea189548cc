//! Client telemetry (KIP-714) as a heartbeat, with real clients and their default settings.

/// One test for each library and version that is offered telemetry.
macro_rules! with_each_pusher {
    ($(#[$attribute:meta])* $test:ident) => {
        mod $test {
            with_each_pusher!(@one $(#[$attribute])* $test: java(Java));
            with_each_pusher!(@one $(#[$attribute])* $test: old_java(OldJava));
            with_each_pusher!(@one $(#[$attribute])* $test: librdkafka(Librdkafka));
            with_each_pusher!(@one $(#[$attribute])* $test: franz_go(FranzGo));
            // This build of librdkafka runs only there.
            #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
            with_each_pusher!(@one $(#[$attribute])* $test: librdkafka_2_5(Librdkafka2_5));
        }
    };
    (@one $(#[$attribute:meta])* $test:ident: $case:ident($library:ident)) => {
        #[test]
        $(#[$attribute])*
        fn $case() {
            super::$test(testbed::Library::$library);
        }
    };
}

mod closing;
mod freezes;
mod idle_brokers;
mod logins;
mod logs;
mod lost_pushes;
mod offer;
mod plugin;
mod quieting;
mod requests;
mod rivals;
mod tap;
mod tapped;
