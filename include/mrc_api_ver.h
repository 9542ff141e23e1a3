/* Version numbers of the MRC application API. A program that needs an older one defines
 * MRC_API_VER_USED before it includes mrc.h. */
#ifndef SPRAYNIC_MRC_API_VER_H_
#define SPRAYNIC_MRC_API_VER_H_

#define MRC_API_VER_MAJOR_OFFSET 24
#define MRC_API_VER_MINOR_OFFSET 16
#define MRC_API_VER_SUBMINOR_OFFSET 0
#define MRC_API_VER(major, minor, subminor)                                    \
  ((major) << MRC_API_VER_MAJOR_OFFSET | (minor) << MRC_API_VER_MINOR_OFFSET | \
   (subminor) << MRC_API_VER_SUBMINOR_OFFSET)

/* Stands for the current version, whichever that is. */
#define MRC_API_VER_LATEST MRC_API_VER(0xff, 0xff, 0xffff)

#define MRC_API_CURRENT_VERSION MRC_API_VER(1, 0, 1)
#define MRC_API_LAST_SUPPORTED_VERSION MRC_API_VER(0, 0, 0)
#define MRC_VENDOR_API_CURRENT_VERSION MRC_API_VER(1, 0, 0)
#define MRC_VENDOR_API_LAST_SUPPORTED_VERSION MRC_API_VER(0, 0, 0)

#if !defined(MRC_API_VER_USED) || MRC_API_VER_USED == MRC_API_VER_LATEST
#undef MRC_API_VER_USED
#define MRC_API_VER_USED MRC_API_CURRENT_VERSION
#endif

#if !defined(MRC_VENDOR_API_VER_USED) || MRC_VENDOR_API_VER_USED == MRC_API_VER_LATEST
#undef MRC_VENDOR_API_VER_USED
#define MRC_VENDOR_API_VER_USED MRC_VENDOR_API_CURRENT_VERSION
#endif

#if MRC_API_VER_USED > MRC_API_CURRENT_VERSION || \
    MRC_VENDOR_API_VER_USED > MRC_VENDOR_API_CURRENT_VERSION
#error "the program asks for a newer API than these headers describe"
#endif

#endif /* SPRAYNIC_MRC_API_VER_H_ */
