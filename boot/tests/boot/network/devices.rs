//! Driving a device through `hw`.

use crate::harness::{Program, gokern, run};

#[test]
fn the_edu_driver_computes_and_copies() {
    let outcome = run(&mut gokern(["run", "edu", "--qemu-arg=-device", "--qemu-arg=edu"]));
    assert!(outcome.ends_with("by DMA: there and back").text().contains("10! = 3628800"));
}

#[test]
fn devices_behind_bridges_share_wires_and_bad_accesses_panic() {
    let program = Program::new(
        r#"use gokern::hw::{DmaBuffer, pci};

        // An e1000's registers that set, unmask and read its interrupt's causes.
        const SET: usize = 0xc8;
        const UNMASK: usize = 0xd0;
        const CAUSES: usize = 0xc0;

        fn main() {
            let cards = pci::devices().filter(|device| device.device_id == 0x100e);
            let cards = Vec::from_iter(cards.map(|device| unsafe { device.open() }));
            let lines = Vec::from_iter(cards.iter().map(|card| card.device().read_config(0x3c)));
            assert!(lines.len() == 2 && lines[0] == lines[1], "{lines:?}");
            let drivers = Vec::from_iter(cards.iter().map(|it| (it.map_bar(0).unwrap(), it.irq().unwrap())));
            for (registers, irq) in drivers.iter().cycle().take(6) {
                while irq.wait_timeout(Duration::from_millis(5)) {}
                registers.write(UNMASK, 4_u32);
                registers.write(SET, 4_u32);
                irq.wait();
                // The wire is still held, and only a mask lets this goroutine run.
                assert_eq!(registers.read::<u32>(CAUSES) & 4, 4);
            }

            let registers = &drivers[0].0;
            assert!(cards[0].map_bar(1).is_err() && cards[0].map_bar(200).is_err());
            assert!(recover(|| registers.read::<u32>(registers.size())).is_err());
            assert!(recover(|| registers.read::<u32>(2)).is_err());
            assert!(recover(|| DmaBuffer::new(8).unwrap().write_bytes(usize::MAX, &[0; 2])).is_err());
            assert!(DmaBuffer::new(usize::MAX).is_err());
            (0..20).for_each(|_| drop(DmaBuffer::new(8 << 20).unwrap()));
            println!("done");
        }"#,
    );
    let devices = [
        "pci-bridge,id=bridge,chassis_nr=1",
        "e1000,bus=bridge,addr=1,romfile=",
        "e1000,bus=bridge,addr=5,romfile=",
    ];
    let mut command = program.command(&["--mem=64M"]);
    for device in devices {
        command.args(["--qemu-arg=-device", "--qemu-arg", device]);
    }
    run(&mut command).ends_with("done");
}
