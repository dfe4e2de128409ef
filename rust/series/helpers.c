// SPDX-License-Identifier: GPL-2.0
/* The C side of rust/series/. helpers/base.c includes it, so every module has it. */

#if LINUX_VERSION_CODE < KERNEL_VERSION(7, 3, 0)

__kext_helper void kext_helper_dma_rmb(void)
{
	dma_rmb();
}

__kext_helper void kext_helper_dma_mb(void)
{
	dma_mb();
}

/*
 * Safe Rust may drop two guards in either order. If each restored its own flags, the outer one
 * could turn interrupts on under the inner lock. So holds are counted, and the last one restores.
 */
static DEFINE_PER_CPU(unsigned int, interrupt_holds);
static DEFINE_PER_CPU(unsigned long, flags_before_holds);

__kext_helper void kext_helper_hold_interrupts(void)
{
	unsigned long flags;

	/* There a spinlock sleeps, and handlers are threads. */
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return;
	local_irq_save(flags);
	preempt_disable();
	if (__this_cpu_inc_return(interrupt_holds) == 1)
		__this_cpu_write(flags_before_holds, flags);
}

__kext_helper void kext_helper_release_interrupts(void)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		return;
	if (__this_cpu_dec_return(interrupt_holds) == 0)
		local_irq_restore(__this_cpu_read(flags_before_holds));
	preempt_enable();
}

#endif
