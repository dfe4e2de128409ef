// SPDX-License-Identifier: MIT
// The firmware's part of TPH: a method that gives processor n the steering tag 0x80 + n.
DefinitionBlock ("", "SSDT", 2, "SCENIC", "TPHTAGS", 1)
{
    External (\_SB.PCI0, DeviceObj)

    Scope (\_SB.PCI0)
    {
        Method (_DSM, 4, Serialized)
        {
            If (Arg0 == ToUUID ("e5c937d0-3553-4d7a-9117-ea4d19c3434d"))
            {
                // Which functions exist: this one and 15.
                If (Arg2 == 0)
                {
                    Return (Buffer () { 0x01, 0x80 })
                }

                // Bit 0 says that byte 1 holds the 8-bit tag for volatile memory.
                If (Arg2 == 15)
                {
                    Local0 = Buffer (8) { 0x01 }
                    Local0[1] = 0x80 + DerefOf (Arg3[1])
                    Return (Local0)
                }
            }

            Return (Buffer () { 0x00 })
        }
    }
}
